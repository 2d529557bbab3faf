// The cluster at a glance.

import {recall} from './api.js';
import {fill, h} from './dom.js';
import {CPU, Gi, MEMORY, RESOURCES, ago, count, killCause, moment, number, percent} from './format.js';
import {bar, card, tile} from './parts.js';
import {current, note} from './route.js';
import {freed, nameOf, needsMore, notices, sum, waste} from './rows.js';

/** @typedef {import('./rows.js').Row} Row */
/** @typedef {import('./format.js').Resource} Resource */

const HOURS_A_MONTH = 730;
const SHOWN = 5;

export async function overview() {
  /** @type {[import('./rows.js').List, any]} */
  const [list, session] = await Promise.all([recall('workloads'), recall('session')]);
  const rows = list.workloads;
  const head = h('div.page-head', {}, h('h1', {}, 'Overview'),
    h('p', {}, `${count(rows.length, 'workload')} in ${count(new Set(rows.map((row) => row.namespace)).size, 'namespace')}`));
  if (!rows.length) return [head, notices(list)];

  const wasteful = rows.filter((row) => waste(row) > 0).sort((a, b) => waste(b) - waste(a));
  const short = rows.filter(needsMore).sort((a, b) => shortfall(b) - shortfall(a));
  return [
    head,
    notices(list),
    h('div.grid.four', {}, RESOURCES.map((resource) => freedTile(rows, resource)), nodesTile(), moneyTile(rows, session.prices)),
    h('div.grid.two', {}, RESOURCES.map((resource) => totals(rows, resource))),
    h('div.grid.three', {},
      card('Most to free', h('a', {href: '#/workloads'}, 'See all'),
        entries(wasteful, 'No workload requests more than it needs.', (row) => [nameOf(row), changes(row)])),
      card('Need more', h('a', {href: '#/workloads?colour=risk&sort=risk'}, `See all ${number(short.length)}`),
        entries(short, 'No workload requests too little.', (row) => [nameOf(row), changes(row)])),
      card('Recent OOM kills', null, entries(list.kills, 'None is on record.', (kill) => [
        nameOf(kill.workload),
        h('span.figures', {}, h('time', {title: moment(kill.time)}, ago(kill.time)), h('small', {}, `${kill.container}: ${killCause(kill)}`)),
      ]))),
  ];
}

/** @param {Row} row */
const shortfall = (row) => Math.max(...RESOURCES.map(({key}) => -freed(row, key) / (row.recommended[key] || 1)));

/** @template T @param {T[]} items @param {string} none @param {(item: T) => import('./dom.js').Child} show */
const entries = (items, none, show) =>
  items.length ? h('ul.entries', {}, items.slice(0, SHOWN).map((item) => h('li', {}, show(item)))) : h('p.none', {}, none);

/** @param {Row} row */
const changes = (row) => h('span.figures', {}, RESOURCES.filter(({key}) => freed(row, key)).map(({key, format}) =>
  h(freed(row, key) > 0 ? 'span.less' : 'span.more', {}, `${freed(row, key) > 0 ? '−' : '+'}${format(Math.abs(freed(row, key)))}`)));

/** @param {Row[]} rows @param {Resource} resource */
function freedTile(rows, {key, label, format}) {
  const net = sum(rows, (row) => freed(row, key));
  const raised = sum(rows, (row) => Math.max(-freed(row, key), 0));
  const share = percent(Math.abs(net) / (sum(rows, (row) => row.requested[key]) || Infinity));
  return tile(`${label} ${net < 0 ? 'to add' : 'to free'}`, format(Math.abs(net)),
    [`${share} of what is requested`, net > 0 && raised > 0 && `, net of ${format(raised)} for workloads that need more`]);
}

// Planning can take half a minute, so the rest of the page does not wait for it.
function nodesTile() {
  const [value, detail] = [h('span', {}, '…'), h('a', {href: '#/nodes'}, 'Planning')];
  recall('nodes?basis=recommended').then((/** @type {{nodes: {removable: boolean}[]}} */ {nodes}) => {
    fill(value, number(nodes.filter((node) => node.removable).length), h('small', {}, ` of ${number(nodes.length)}`));
    fill(detail, 'See where the pods would go');
  }, () => {
    fill(value, '–');
    fill(detail, 'Not known: see why');
  });
  return tile('Nodes that could go', value, detail);
}

/** @param {Row[]} rows @param {{cpu: number, memory: number, currency: string}} defaults */
function moneyTile(rows, defaults) {
  const value = h('output', {id: 'money'});
  const [cpu, memory] = [CPU, MEMORY].map(({key}) => h('input', {
    type: 'number', min: 0, step: 'any', placeholder: 'price', id: `${key}-price`,
    value: current().params.get(`${key}-price`) ?? localStorage.getItem(`${key}-price`) ?? (defaults[key] || ''),
    oninput: (/** @type {any} */ {target}) => {
      note({[target.id]: target.value});
      localStorage.setItem(target.id, target.value);
      update();
    },
  }));
  const cores = sum(rows, (row) => freed(row, 'cpu')) / 1000;
  const gibibytes = sum(rows, (row) => freed(row, 'memory')) / Gi;
  function update() {
    const [perCore, perGi] = [cpu, memory].map((input) => Math.max(input.valueAsNumber || 0, 0));
    const saved = Math.round(HOURS_A_MONTH * (cores * perCore + gibibytes * perGi));
    fill(value, perCore || perGi
      ? [`${saved < 0 ? '−' : ''}${defaults.currency}${number(Math.abs(saved))}`, h('small', {}, ' a month')]
      : h('small', {}, 'Give your prices'));
  }
  update();
  return tile('Worth of the freed requests', value, h('span.prices', {}, h('label', {}, cpu, 'core-hour'), h('label', {}, memory, 'GiB-hour')));
}

/** @param {Row[]} rows @param {Resource} resource */
function totals(rows, {key, label, format}) {
  const measured = rows.filter((row) => row.used);
  const amounts = {
    requested: sum(rows, (row) => row.requested[key]),
    recommended: sum(rows, (row) => row.recommended[key]),
    used: sum(measured, (row) => row.used?.[key] ?? 0),
  };
  const most = Math.max(...Object.values(amounts));
  const coverage = measured.length < rows.length ? `, for ${number(measured.length)} of ${count(rows.length, 'workload')}` : '';
  return card(label, measured.length > 0 && `Used is the last day's ${key === 'cpu' ? 'mean' : 'mean hourly peak'}${coverage}`,
    h('div.bars', {}, Object.entries(amounts).map(([kind, amount]) => [
      h('span.label', {}, kind), bar(kind, amount / most), h('b', {}, kind === 'used' && !measured.length ? 'not known' : format(amount)),
    ])));
}
