// Every workload, as a treemap beside a table.

import {recall} from './api.js';
import {fill, h} from './dom.js';
import {CPU, MEMORY, count, number, percent} from './format.js';
import {choice, pager} from './parts.js';
import {current, here, note, workloadLink} from './route.js';
import {badges, freed, killedLately, nameOf, needsMore, notices, sum} from './rows.js';
import {drawTreemap, moveByArrow} from './treemap.js';

/** @typedef {import('./rows.js').Row} Row */
/** @typedef {import('./format.js').Resource} Resource */

const PAGE_SIZE = 50;

/** Numbers sort with the greatest first. @type {Record<string, {title: string, of: (row: Row, key: Resource['key']) => number | string}>} */
const COLUMNS = {
  name: {title: 'Workload', of: (row) => row.name},
  requested: {title: 'Request', of: (row, key) => row.requested[key]},
  used: {title: 'Used', of: (row, key) => row.used?.[key] ?? -1},
  recommended: {title: 'Advice', of: (row, key) => (row.advice === 'none' ? -1 : row.recommended[key])},
  freed: {title: 'To free', of: freed},
  risk: {title: 'Risk', of: (row) => 2 * Number(killedLately(row)) + Number(needsMore(row))},
};

/** @type {Record<string, Record<string, string>>} */
const LEGENDS = {
  waste: {waste0: 'Under 25% to free', waste1: '25–50%', waste2: '50–75%', waste3: 'Over 75%', short: 'Needs more', killed: 'OOM kill', unknown: 'No advice'},
  risk: {killed: 'OOM kill this week', short: 'Needs more', safe: 'Has enough', unknown: 'No advice'},
};

function view() {
  const {params} = current();
  const sort = params.get('sort') ?? '';
  return {
    resource: params.get('size') === 'memory' ? MEMORY : CPU,
    colour: params.get('colour') === 'risk' ? 'risk' : 'waste',
    namespace: params.get('namespace') ?? '',
    search: params.get('search') ?? '',
    sort: Object.hasOwn(COLUMNS, sort) ? sort : 'freed',
    reversed: params.has('reversed'),
    page: params.get('page'),
  };
}

export async function workloadMap() {
  /** @type {import('./rows.js').List} */
  const list = await recall('workloads');
  const head = h('div.page-head', {}, h('h1', {}, 'Workload Map'), h('p', {}, 'Each box is a workload, as large as its pods’ requests'));
  if (!list.workloads.length) return [head, notices(list)];

  const map = h('div.treemap', {role: 'group', 'aria-label': 'Treemap. The arrow keys move within it.', onkeydown: moveByArrow});
  const legend = h('div.legend');
  const [caption, body] = [h('caption'), h('tbody')];
  const pages = pager(PAGE_SIZE, (page) => change({page: String(page)}, drawTable));
  const headings = Object.entries(COLUMNS).map(([sort, {title}]) => h('th', {scope: 'col', 'data-sort': sort}, h('button', {
    onclick: () => change({sort, reversed: view().sort === sort && !view().reversed ? '1' : ''}, drawTable),
  }, title)));
  const scroller = h('div.scroller', {}, h('table.workloads', {}, caption, h('thead', {}, h('tr', {}, headings)), body));
  /** @type {Row[]} */
  let rows = [];

  function select() {
    const {namespace, search} = view();
    const words = search.toLowerCase().split(/\s+/).filter(Boolean);
    rows = list.workloads.filter((row) => (!namespace || row.namespace === namespace) &&
      words.every((word) => `${row.namespace}/${row.name} ${row.kind.toLowerCase()}`.includes(word)));
  }

  function drawTable() {
    const {resource, sort, reversed, page} = view();
    const direction = (sort === 'name') !== reversed ? 1 : -1;
    for (const th of headings) th.ariaSort = th.dataset.sort !== sort ? null : direction > 0 ? 'ascending' : 'descending';
    const sorted = rows.map((row) => ({row, by: COLUMNS[sort].of(row, resource.key)}))
      .sort((a, b) => direction * (Number(a.by > b.by) - Number(a.by < b.by)));
    fill(body, pages.show(sorted, page).map(({row}) => tableRow(row, resource)));
    fill(caption, h('b', {}, resource.label), ` in ${resource.column.unit}, over all of a workload’s pods`);
    scroller.scrollTop = 0;
  }

  function drawMap() {
    if (!map.isConnected) return resized.disconnect();
    const {resource, colour} = view();
    const sizeOf = (/** @type {Row} */ row) => row.requested[resource.key];
    const sized = rows.filter(sizeOf);
    drawTreemap(map, Map.groupBy(sized, (row) => row.namespace), {
      sizeOf, lookOf: (some) => lookOf(some, resource, colour), linkTo: (namespace) => here({namespace, page: ''}),
    });
    fill(legend, Object.entries(LEGENDS[colour]).map(([shade, text]) => h('span', {}, h(`i.swatch.${shade}`), text)),
      sized.length < rows.length && h('span', {}, `Only in the table: ${number(rows.length - sized.length)} with no request`));
  }

  function drawAll() {
    select();
    drawTable();
    drawMap();
  }

  /** @param {Record<string, string>} changes */
  function change(changes, draw = drawAll) {
    note({page: '', ...changes});
    draw();
  }

  const {resource, colour, namespace, search} = view();
  const namespaces = [...new Set([namespace, ...list.workloads.map((row) => row.namespace)])].filter(Boolean).sort();
  const resized = new ResizeObserver(drawMap); // It draws the first map too, once there is a size.
  resized.observe(map);
  select();
  drawTable();
  return [
    head,
    notices(list),
    h('div.controls', {},
      h('input', {type: 'search', value: search, placeholder: 'Search workloads', 'aria-label': 'Search workloads',
        oninput: (/** @type {any} */ event) => change({search: event.target.value})}),
      h('select', {'aria-label': 'Namespace', onchange: (/** @type {any} */ event) => change({namespace: event.target.value})},
        h('option', {value: ''}, 'All namespaces'), namespaces.map((name) => h('option', {selected: name === namespace}, name))),
      choice('Size', {cpu: 'CPU', memory: 'Memory'}, resource.key, (size) => change({size})),
      choice('Colour', {waste: 'Waste', risk: 'Risk'}, colour, (chosen) => change({colour: chosen}))),
    h('div.map-and-table', {}, h('section.card', {}, map, legend), h('section.card', {}, scroller, pages.element)),
  ];
}

/** @param {Row} row @param {Resource} resource */
function tableRow(row, {key, column: {format}}) {
  const gain = freed(row, key);
  return h('tr', {},
    h('th', {scope: 'row'}, nameOf(row)),
    h('td', {}, row.requested[key] ? format(row.requested[key]) : 'none'),
    h('td', {}, row.used ? format(row.used[key]) : '–'),
    h('td', {}, row.advice === 'none' ? '–' : format(row.recommended[key])),
    h(gain < 0 ? 'td.more' : 'td.less', {}, gain ? format(gain).replace('-', '−') : ''),
    h('td', {}, badges(row).find(Boolean) ?? h('small', {}, 'has enough')));
}

/** How one box looks, which may stand for many small workloads. @param {Row[]} rows @param {Resource} resource @param {string} colour */
function lookOf(rows, {key, format}, colour) {
  const requested = sum(rows, (row) => row.requested[key]);
  const share = sum(rows, (row) => freed(row, key)) / requested;
  let [shade, detail] = [`waste${Math.min(Math.floor(share * 4), 3)}`, `${percent(share)} to free`];
  // A workload that was just killed must not look like easy savings, whichever colouring is chosen.
  if ((colour === 'risk' || rows.length === 1) && rows.some(killedLately)) [shade, detail] = ['killed', '× OOM kill'];
  else if (rows.every((row) => row.advice === 'none')) [shade, detail] = ['unknown', 'no advice'];
  else if (colour === 'risk' ? rows.some(needsMore) : share < 0) [shade, detail] = ['short', '▲ needs more'];
  else if (colour === 'risk') [shade, detail] = ['safe', 'has enough'];

  const [{namespace, name}] = rows;
  const one = rows.length === 1 ? rows[0] : undefined;
  const where = rows.every((row) => row.namespace === namespace) ? ` in ${namespace}` : '';
  return {
    shade, detail,
    label: one?.name ?? `${number(rows.length)} more`,
    title: `${one ? `${namespace}/${name}` : count(rows.length, 'workload') + where}: ${format(requested)} requested, ${detail}`,
    href: one && workloadLink(one),
  };
}
