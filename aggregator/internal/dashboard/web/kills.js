// Every workload that was killed, with its count and its last kill.

import {recall} from './api.js';
import {fill, h} from './dom.js';
import {ago, count, killCause, moment, number} from './format.js';
import {card, choice, loading, noAggregator, notice, pager, searchBox, stamp} from './parts.js';
import {current, link, note} from './route.js';
import {KILL_SPANS, killsOf, nameOf, narrowed} from './rows.js';

/** @typedef {{count: number, atLeast: boolean}} Count */
/** @typedef {import('./route.js').Ref & Count & {gone?: boolean, last: NonNullable<import('./rows.js').Row['lastKill']>}} Killed */
/** @typedef {Count & {items: Killed[], now?: string, keptSince?: string, error?: Error}} Kills */

const PAGE_SIZE = 50;

/** Without the aggregator, it is the last kill that each workload's advice records. @param {import('./rows.js').List} list @param {string} since */
const read = (list, since) => killsOf(list, since).catch((error) => {
  const items = list.workloads
    .flatMap((row) => (row.lastKill && Date.now() - Date.parse(row.lastKill.time) < KILL_SPANS[since].length ? {...row, last: row.lastKill} : []))
    .map((killed) => ({...killed, count: 1, atLeast: true})).sort((a, b) => Date.parse(b.last.time) - Date.parse(a.last.time));
  return /** @type {Kills} */ ({items, count: items.length, atLeast: true, error});
});

/** @param {Count} kills */
const times = (kills) => `${kills.atLeast ? 'at least ' : ''}${count(kills.count, 'kill')}`;

/** @param {Kills} kills @param {string} since */
function summary(kills, since) {
  const span = `in the last ${KILL_SPANS[since].label.toLowerCase()}`;
  if (kills.items.length) return `${count(kills.items.length, 'workload')} had ${times(kills)} ${span}.`;
  return kills.error ? `The advice records none ${span}.` : `None is on record ${span}.`;
}

/** The overview's. @param {import('./rows.js').List} list @param {number} shown */
export function killCard(list, shown) {
  const [all, body] = [h('a', {href: link('/kills', {})}, 'See all'), h('div.stack.close', {}, loading('Reading the kills…'))];
  read(list, '7d').then((kills) => {
    if (kills.items.length > 1) fill(all, `See all ${number(kills.items.length)}`);
    fill(body, h('ul.entries', {}, kills.items.slice(0, shown).map((killed) => h('li', {}, nameOf(killed),
      h('span.figures', {title: `${killed.last.container}: ${killCause(killed.last)}`},
        h('span', {}, times(killed)), h('small', {title: moment(killed.last.time)}, `last ${ago(killed.last.time)}`))))),
    h('p.none', {}, summary(kills, '7d')));
  });
  return card('OOM kills', all, body);
}

export async function killList() {
  /** @type {import('./rows.js').List} */
  const list = await recall('workloads');
  const [time, gaps, caption, body] = [h('span.stamp'), h('div.late'), h('caption'), h('tbody')];
  const pages = pager(PAGE_SIZE, (page) => change({page: String(page)}));
  let latest = 0;

  function view() {
    const {params} = current();
    const since = params.get('since') ?? '';
    const [search, page] = [params.get('search') ?? '', params.get('page')];
    return {since: Object.hasOwn(KILL_SPANS, since) ? since : '7d', sort: params.get('sort') === 'count' ? 'count' : 'last', search, page};
  }

  async function draw() {
    const [turn, {since, sort, search, page}] = [++latest, view()];
    fill(caption, 'Reading the kills…');
    fill(body);
    const kills = await read(list, since);
    if (turn !== latest) return;
    const words = search.toLowerCase().split(/\s+/).filter(Boolean);
    const items = kills.items.filter((killed) => words.every((word) => `${killed.namespace}/${killed.name}`.includes(word)));
    if (sort === 'count') items.sort((a, b) => b.count - a.count);
    fill(time, stamp(kills.now ?? list.readAt));
    fill(gaps, kills.error && noAggregator('these are only the last kills that the advice records', kills.error),
      kills.keptSince && notice('info', `Kills before ${moment(kills.keptSince)} are no longer kept.`, 'They last as long as the history of usage.'));
    fill(caption, h('b', {}, summary(kills, since)),
      !kills.error && items.some(({atLeast}) => atLeast) && ' A + says that earlier kills may no longer be kept.');
    fill(body, pages.show(items, page).map(killRow));
    pages.element.hidden = !kills.items.length;
  }

  /** @param {Record<string, string>} changes */
  function change(changes) {
    note({page: '', ...changes});
    draw();
  }

  draw();
  const {since, sort, search} = view();
  return [
    h('div.page-head', {}, h('h1', {}, 'OOM Kills'), h('p', {}, 'Kills of child processes and evictions for memory count too'), time),
    narrowed(list), gaps,
    h('div.controls', {},
      searchBox('Search workloads', search, (text) => change({search: text})),
      choice('Last', Object.fromEntries(Object.entries(KILL_SPANS).map(([key, {label}]) => [key, label])), since, (span) => change({since: span})),
      choice('First', {last: 'Latest', count: 'Most'}, sort, (by) => change({sort: by}))),
    h('section.card', {}, h('table.kills', {}, caption,
      h('thead', {}, h('tr', {}, ['Workload', 'Kills', 'Last', 'Container', 'Cause'].map((title) => h('th', {scope: 'col'}, title)))), body),
    pages.element),
  ];
}

/** @param {Killed} killed */
const killRow = (killed) => h('tr', {},
  h('th', {scope: 'row'}, nameOf(killed)),
  h('td', {}, h('b', {}, number(killed.count), killed.atLeast && '+')),
  h('td', {}, h('span.name', {}, h('span', {}, ago(killed.last.time)), h('small', {}, moment(killed.last.time)))),
  h('td', {}, killed.last.container),
  h('td', {}, killCause(killed.last)));
