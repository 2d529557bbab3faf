// Each day's means over weeks or months, with the changes of size marked.

import {BOTTOM, LEFT, RIGHT, TOP, WIDTH, dayTick, reader, valueAxis} from './charts.js';
import {h, svg} from './dom.js';
import {DAY, day} from './format.js';

/** @typedef {{time: number, values: number[], changes?: string}} Day  It has a value for each line, and words for its changes. */

/**
 * @param {Day[]} days  oldest first @param {string[]} kinds  name the lines
 * @param {import('./format.js').Resource} resource @param {{since: string, until: string}} span
 */
export function daily(days, kinds, {label, format, base}, {since, until}) {
  const midnight = (/** @type {string} */ time) => Math.floor(Date.parse(time) / DAY) * DAY;
  const [start, end] = [Math.min(midnight(since), days[0].time), Math.max(midnight(until), days[days.length - 1].time) + DAY];
  const top = 1.08 * Math.max(1, ...days.flatMap(({values}) => values));
  const x = (/** @type {number} */ time) => LEFT + ((RIGHT - LEFT) * (time - start)) / (end - start);
  const y = (/** @type {number} */ value) => BOTTOM - ((BOTTOM - TOP) * value) / top;
  const noon = (/** @type {number} */ time) => x(time + DAY / 2);

  const length = (end - start) / DAY;
  const [ticks, every] = [[], Math.ceil(length / (length > 300 ? 4 : 7))]; // The oldest dates have their year.
  for (let time = end - DAY; time >= start; time -= every * DAY) ticks.push(dayTick(time, noon(time)));

  // A mean holds for its whole day, so a line is steps, and breaks where a day has no reports.
  const steps = (/** @type {number} */ line) => days.map(({time, values}, i) =>
    `${days[i - 1]?.time === time - DAY ? 'L' : 'M'}${x(time).toFixed(1)},${y(values[line]).toFixed(1)}H${x(time + DAY).toFixed(1)}`).join('');
  const last = days[days.length - 1].values;
  let above = -Infinity;
  const lines = [...kinds.keys()].sort((a, b) => last[b] - last[a]).map((line, i) => {
    above = Math.max(Math.min(y(last[line]) - 2, BOTTOM - 27 * (kinds.length - 1 - i) - 8), above + 27); // Labels never overlap.
    return svg(`g.series.of-${kinds[line]}`, {}, svg('path', {d: steps(line)}),
      svg('text', {x: RIGHT + 6, y: above}, `${kinds[line]} `, svg('tspan', {x: RIGHT + 6, dy: 13}, format(last[line]))));
  });

  const changed = days.filter(({changes}) => changes);
  const marks = changed.map(({time, changes}) => svg('g.change', {}, svg('title', {}, `${day(time)}: ${changes}`),
    changed.length <= 30 && svg('line', {x1: noon(time), x2: noon(time), y1: TOP - 6, y2: BOTTOM}), svg('path', {d: `M${noon(time) - 4},4h8l-4,8z`})));

  const key = [marks.length > 0 && h('span', {}, h('b', {}, '▼'), 'Change of size'), h('span', {}, 'Each day’s mean, in UTC')];
  const {cursor, readout, listeners} = reader(days, x, key, ({time, values, changes}) =>
    `${day(time)}: ${kinds.map((kind, line) => `${kind} ${format(values[line])}`).join(', ')}${changes ? `; ${changes}` : ''}`, {at: noon, leap: 7});
  const summary = `${label} ${kinds.join(', ')} from ${day(start)} to ${day(end - DAY)}. The arrow keys read each day.`;
  return h('figure', {}, svg('svg.chart.daily', {viewBox: `0 0 ${WIDTH} 218`, role: 'img', tabindex: 0, 'aria-label': summary, ...listeners},
    valueAxis(top, y, (value) => format(value).replace(/ cores?$/, ''), base), ticks, marks, lines, cursor), readout);
}
