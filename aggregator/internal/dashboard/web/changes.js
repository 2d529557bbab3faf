// The tables of the Savings page: each change of size, and each group's sum.

import {fill, h} from './dom.js';
import {CPU, HOUR, MEMORY, bytesOf, day, hours, millicoresOf, moment, number, percent, span} from './format.js';
import {NONE, grouping} from './groups.js';
import {badge, card, choice, pager, prose} from './parts.js';
import {money, worthOf} from './prices.js';
import {here} from './route.js';
import {nameOf} from './rows.js';

/** @typedef {{coreHours: number, gibHours: number}} Saved  negative for an increase */
/** @typedef {{changes: number, saved: Saved, increases: Saved}} Total */
/** @typedef {{hours: number, pods: number, kills: number, throttled: number}} Stretch */
/**
 * @typedef {{workload: import('./route.js').Ref, container: string, time: string, from: Record<string, string>, to: Record<string, string>,
 *   saved: Saved, before: Stretch, after: Stretch, reverted?: boolean, gone?: boolean}} Change
 */
/** @typedef {import('./prices.js').Prices | null} Prices */

const PAGE_SIZE = 10;

/** @template T @param {string} kind @param {(string | false | null)[]} titles @param {T[]} items @param {(item: T) => Node} row */
function pagedTable(kind, titles, items, row) {
  const body = h('tbody');
  const draw = (/** @type {number} */ page) => fill(body, pages.show(items, String(page)).map(row));
  const pages = pager(PAGE_SIZE, draw);
  draw(1);
  return [h(`table.${kind}`, {}, h('thead', {}, h('tr', {}, titles.map((title) => title && h('th', {scope: 'col'}, title)))), body),
    items.length > PAGE_SIZE && pages.element];
}

/** @param {Prices} prices */
const savedTitles = (prices) => ['Core-hours', 'GiB-hours', prices && 'Worth'];

/** @param {Saved} saved @param {Prices} prices */
function savedCells(saved, prices) {
  const cell = (/** @type {number} */ amount, /** @type {string} */ text) => h(amount < 0 ? 'td.more' : amount > 0 ? 'td.less' : 'td', {}, text);
  const worth = prices && worthOf(saved, prices);
  return [cell(saved.coreHours, hours(saved.coreHours)), cell(saved.gibHours, hours(saved.gibHours)), prices && cell(worth, money(worth, prices))];
}

/** @param {import('./savings.js').Savings} found @param {Prices} prices */
export function savedByGroupCard({groups = []}, prices) {
  const {by, noun, only} = grouping();
  return card('Saved by group', by && 'By today’s labels',
    pagedTable('groups', [by ? noun : 'Namespace', 'Changes', ...savedTitles(prices)], groups, ({name, changes, saved}) => h('tr', {},
      h('th', {scope: 'row'}, h('span.name', {}, h('a', {href: here(only(name || NONE))}, name || NONE))),
      h('td', {}, number(changes)), savedCells(saved, prices))));
}

/**
 * @param {import('./savings.js').Savings} found @param {Prices} prices @param {string} order
 * @param {(changes: Record<string, string>) => void} change
 */
export const changeCard = ({changes, total}, prices, order, change) =>
  card('Changes', choice('First', {time: 'Newest', saved: 'Largest'}, order, (sort) => change({sort})),
    changes.length < total.changes && h('p.none', {}, prose(`These are the ${order === 'time' ? 'newest' : 'largest'} ${number(changes.length)} ` +
      `of ${number(total.changes)}. The sums cover all, and \`snug savings --limit 0\` lists all.`)),
    pagedTable('changes', ['Workload', 'When', 'Requests', 'Pods', 'OOM kills', 'Throttled', ...savedTitles(prices)], changes,
      (c) => changeRow(c, prices)));

/** @param {string} before @param {string} after */
const shift = (before, after) => (before === after ? after : `${before} → ${after}`);

/** @param {Change} change @param {Prices} prices */
function changeRow({workload, container, time, from, to, saved, before, after, reverted, gone}, prices) {
  const both = (/** @type {(stretch: Stretch) => string} */ text) => shift(text(before), text(after));
  const requests = /** @type {const} */ ([[CPU, millicoresOf], [MEMORY, bytesOf]]).map(([{key, noun, exact}, parse]) => from[key] !== to[key] &&
    h('span', {}, shift(...[from, to].map((size) => (size[key] ? exact(parse(size[key])) : 'none'))), h('small', {}, ` ${noun}`)));
  return h('tr', {},
    h('th', {scope: 'row'}, nameOf({...workload, gone}, container)),
    h('td', {title: moment(time)}, h('span.name', {}, h('span', {}, day(time)), h('small', {}, `${time.slice(11, 16)} UTC`))),
    h('td', {}, h('span.name', {}, requests), reverted && badge('plain', 'reverted')),
    h('td', {}, both(({pods}) => number(Math.round(pods * 10) / 10 || pods))),
    h('td', {}, before.kills + after.kills === 0 ? '0' : h('span.name', {}, h('span', {}, `${before.kills} → ${after.kills}`),
      h('small', {}, `in ${span(before.hours * HOUR)} → ${span(after.hours * HOUR)}`))),
    h('td', {}, both(({throttled}) => percent(throttled))),
    savedCells(saved, prices));
}
