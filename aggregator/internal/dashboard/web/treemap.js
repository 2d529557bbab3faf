// A treemap of two levels. It draws only what is large enough to see, so its cost does not grow with the data.

import {fill, h} from './dom.js';
import {number} from './format.js';
import {sum} from './rows.js';

/** @typedef {{x: number, y: number, width: number, height: number}} Box */
/** @typedef {{label: string, detail: string, title: string, shade: string, link?: Link}} Look */
/** @typedef {import('./dom.js').Attributes} Link  those of an <a> */

const SMALLEST = 260; // square pixels
const HEADING = 20;
// A smaller group has no room for a heading and a map of its own, and is one box.
const SMALLEST_SIDE = 64;

/**
 * Lays out sizes, largest first, in rows that keep the boxes close to square.
 * @param {number[]} sizes @param {Box} box @returns {Box[]}
 */
function squarify(sizes, {x, y, width, height}) {
  const scale = (width * height) / sum(sizes, (size) => size);
  const boxes = [];
  for (let start = 0; start < sizes.length;) {
    const side = Math.min(width, height);
    let [end, area, best] = [start, 0, Infinity];
    for (; end < sizes.length; end++) {
      const square = ((area + sizes[end] * scale) / side) ** 2;
      const worst = Math.max((sizes[start] * scale) / square, square / (sizes[end] * scale));
      if (worst > best) break;
      [area, best] = [area + sizes[end] * scale, worst];
    }
    const depth = area / side;
    const upright = width >= height;
    for (let along = 0; start < end; start++) {
      const length = (sizes[start] * scale) / depth;
      boxes.push(upright ? {x, y: y + along, width: depth, height: length} : {x: x + along, y, width: length, height: depth});
      along += length;
    }
    if (upright) [x, width] = [x + depth, width - depth];
    else [y, height] = [y + depth, height - depth];
  }
  return boxes;
}

/**
 * Divides a box among items. Those that would be too small share one part.
 * @template T @param {T[]} items @param {(item: T) => number} sizeOf @param {Box} box
 * @returns {{items: T[], box: Box}[]}
 */
function divide(items, sizeOf, box) {
  const least = (sum(items, sizeOf) * SMALLEST) / (box.width * box.height);
  const parts = items.filter((item) => sizeOf(item) >= least).map((item) => ({items: [item], size: sizeOf(item)}));
  const rest = items.filter((item) => sizeOf(item) < least);
  if (rest.length) parts.push({items: rest, size: sum(rest, sizeOf)});
  parts.sort((a, b) => b.size - a.size);
  return squarify(parts.map((part) => part.size), box).map((placed, i) => ({items: parts[i].items, box: placed}));
}

/** @param {Box} box */
const place = ({x, y, width, height}) => ({left: `${x}px`, top: `${y}px`, width: `${width}px`, height: `${height}px`});

/** @param {Look} look @param {Box} box */
function cell({label, detail, title, shade, link}, box) {
  const roomy = box.width > 34 && box.height > 22;
  return h(`${link ? 'a' : 'span'}.cell.${shade}`, {...link, title, 'aria-label': link && title, tabindex: link && -1, style: place(box)},
    roomy && h('b', {}, label), roomy && box.width > 52 && box.height > (box.width > 100 ? 38 : 54) && h('span', {}, detail));
}

/**
 * @template T
 * @param {HTMLElement} element
 * @param {Map<string, T[]>} groups  of items whose size is above zero
 * @param {{sizeOf: (item: T) => number, lookOf: (items: T[]) => Look, linkTo: (group: string) => Link, plural: string}} how
 */
export function drawTreemap(element, groups, {sizeOf, lookOf, linkTo, plural}) {
  const whole = {x: 0, y: 0, width: element.clientWidth, height: element.clientHeight};
  const sized = [...groups].map(([name, items]) => ({name, items, size: sum(items, sizeOf)}));
  fill(element, divide(sized, (group) => group.size, whole).map(({items: inside, box}) => {
    if (inside.length > 1) {
      return cell({...lookOf(inside.flatMap((group) => group.items)), label: `${number(inside.length)} more ${plural}`}, box);
    }
    const [{name, items}] = inside;
    if (Math.min(box.width, box.height) < SMALLEST_SIDE) return cell({...lookOf(items), label: name, link: linkTo(name)}, box);
    const inner = {x: box.x + 2, y: box.y + HEADING, width: box.width - 4, height: box.height - HEADING - 2};
    return [
      h('a.group', {...linkTo(name), title: name, tabindex: -1, style: place({...box, height: HEADING})}, name),
      divide(items, sizeOf, inner).map((part) => {
        const look = lookOf(part.items);
        return cell({...look, link: look.link ?? (groups.size > 1 ? linkTo(name) : undefined)}, part.box);
      }),
    ];
  }));
  (element.querySelector('a.cell') ?? element.querySelector('a'))?.setAttribute('tabindex', '0');
}

/** @type {Record<string, [number, number]>} */
const ARROWS = {ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1]};

/** The map is one stop for Tab, and the arrow keys move within it. @param {KeyboardEvent} event */
export function moveByArrow(event) {
  if (!(event.key in ARROWS) || event.altKey) return;
  event.preventDefault();
  const [dx, dy] = ARROWS[event.key];
  const from = /** @type {HTMLElement} */ (event.target);
  const box = from.getBoundingClientRect();
  // The nearest link to the middle of the edge that the arrow points at, among those beyond it.
  const [x, y] = [box.x + (box.width * (1 + dx)) / 2, box.y + (box.height * (1 + dy)) / 2];
  let [nearest, shortest] = [from, Infinity];
  for (const other of /** @type {HTMLElement} */ (event.currentTarget).querySelectorAll('a')) {
    const {left, right, top, bottom} = other.getBoundingClientRect();
    const beyond = ((left + right) / 2 - x) * dx + ((top + bottom) / 2 - y) * dy > 0;
    const distance = Math.hypot(Math.max(left - x, x - right, 0), Math.max(top - y, y - bottom, 0));
    if (beyond && distance < shortest) [nearest, shortest] = [other, distance];
  }
  from.tabIndex = -1;
  nearest.tabIndex = 0;
  nearest.focus();
}
