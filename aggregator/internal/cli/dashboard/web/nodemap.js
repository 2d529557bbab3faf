// Each node's fill now and after, and which nodes could go.

import {recall} from './api.js';
import {fill, h} from './dom.js';
import {CPU, MEMORY, RESOURCES, count, number, percent} from './format.js';
import {badge, bar, card, choice, notice, pager, prose, tile, warnings} from './parts.js';
import {current, here, note} from './route.js';
import {sum} from './rows.js';

const PAGE_SIZE = 48;
const PODS_SHOWN = 50;
const FIELDS = {cpu: 'cpuMillicores', memory: 'memoryBytes'};

/** @param {URLSearchParams} params */
export async function nodeMap(params) {
  const basis = params.get('basis') === 'current' ? 'current' : 'recommended';
  const plan = await recall(`nodes?basis=${basis}`);
  const head = h('div.page-head', {}, h('h1', {}, 'Node Map'), h('p', {}, 'Which nodes could be emptied together. snug drains none itself'),
    h('div.actions', {}, choice('Requests', {recommended: 'Recommended', current: 'Today’s'}, basis, (chosen) => {
      location.hash = here({basis: chosen});
    })));
  if (!plan.nodes.length) return [head, notice('info', 'The cluster has no nodes.', prose('Add one and choose Refresh, or run `snug ui` with another `--context`.'))];

  /** @type {any[]} */
  const nodes = plan.nodes.toSorted((/** @type {any} */ a, /** @type {any} */ b) => b.removable - a.removable);
  const [grid, panel] = [h('div.nodes'), h('div', {'aria-live': 'polite'})];
  const pages = pager(PAGE_SIZE, (page) => change({page: String(page)}));

  function drawGrid() {
    const {params: view} = current();
    const search = (view.get('search') ?? '').trim().toLowerCase();
    const matching = nodes.filter((node) => node.name.includes(search) && (view.get('show') !== 'removable' || node.removable));
    fill(grid, pages.show(matching, view.get('page')).map((node) => nodeCard(node, () => {
      note({node: node.name});
      drawPanel();
    })));
    drawPanel();
  }

  function drawPanel() {
    const chosen = nodes.find((node) => node.name === current().params.get('node')) ?? nodes[0];
    for (const button of grid.children) button.ariaPressed = String(button.value === chosen.name);
    fill(panel, details(chosen, nodes));
  }

  /** @param {Record<string, string>} changes */
  function change(changes) {
    note({page: '', ...changes});
    drawGrid();
  }

  drawGrid();
  return [
    head,
    warnings(plan.warnings),
    summary(plan),
    h('div.controls', {},
      h('input', {type: 'search', value: params.get('search'), placeholder: 'Search nodes', 'aria-label': 'Search nodes',
        oninput: (/** @type {any} */ event) => change({search: event.target.value})}),
      choice('Show', {all: 'All', removable: 'Can go'}, params.get('show') === 'removable' ? 'removable' : 'all', (show) => change({show})),
      h('div.legend', {}, h('span', {}, h('i.swatch.requested'), 'Requested now (upper bar)'), h('span', {}, h('i.swatch.recommended'), 'After (lower bar)'))),
    h('div.nodes-and-panel', {}, h('div', {}, grid, pages.element), h('div.stack.panel', {}, panel, unsized(plan.podsWithoutRequests))),
  ];
}

/** @param {{nodes: any[], freed: Record<string, number>}} plan */
function summary({nodes, freed}) {
  const staying = nodes.filter((node) => !node.removable);
  /** @param {any[]} some @param {string} what @param {string} field */
  const filled = (some, what, field) => percent(sum(some, (node) => node[what][field]) / (sum(some, (node) => node.allocatable[field]) || Infinity));
  return h('div.grid.four', {},
    tile('Nodes that could go', [number(nodes.length - staying.length), h('small', {}, ` of ${number(nodes.length)}`)],
      `${count(sum(nodes, (node) => node.moves?.length ?? 0), 'pod')} would move`),
    tile('Capacity freed', CPU.format(freed.cpuMillicores), `and ${MEMORY.format(freed.memoryBytes)} of memory`),
    RESOURCES.map(({key, label}) => tile(`${label} requested`,
      `${filled(nodes, 'requested', FIELDS[key])} → ${filled(staying, 'after', FIELDS[key])}`, 'of the nodes’ allocatable, now and after')));
}

/** @param {any} node @param {() => void} choose */
function nodeCard(node, choose) {
  return h(node.removable ? 'button.node.removable' : 'button.node', {value: node.name, onclick: choose},
    h('span.node-head', {}, h('b', {title: node.name}, node.name), node.removable ? badge('go', '✓ can go') : badge('plain', 'stays')),
    RESOURCES.map(({key, label}) => {
      const [now, after] = [node.requested, node.after].map((amounts) => amounts[FIELDS[key]] / (node.allocatable[FIELDS[key]] || Infinity));
      return h('span.fill', {}, h('span.label', {}, label), h('span', {}, `${percent(now)} → ${percent(after)}`), bar('requested', now), bar('recommended', after));
    }));
}

/** @param {import('./dom.js').Child[]} items */
const podList = (items) => h('ul.pods', {tabindex: 0}, items.slice(0, PODS_SHOWN).map((item) => h('li', {}, item)),
  items.length > PODS_SHOWN && h('li', {}, prose(`and ${number(items.length - PODS_SHOWN)} more, which \`snug nodes -o wide\` lists`)));

/** @param {any} node @param {any[]} nodes */
function details(node, nodes) {
  const leaving = (node.moves ?? []).map((/** @type {any} */ move) => [move.pod, h('small', {}, `to ${move.to}`)]);
  const arriving = nodes.flatMap((from) => (from.moves ?? []).filter((/** @type {any} */ move) => move.to === node.name)
    .map((/** @type {any} */ move) => [move.pod, h('small', {}, `from ${from.name}`)]));
  return card(node.name, null,
    h('p.reason', {}, h('b', {}, node.removable ? 'It can go: ' : 'It stays: '), node.reason),
    h('table', {},
      h('thead', {}, h('tr', {}, h('td'), RESOURCES.map(({label}) => h('th', {scope: 'col'}, label)))),
      h('tbody', {}, ['allocatable', 'requested', 'recommended', 'used', 'after'].map((what) => h('tr', {}, h('th.label', {scope: 'row'}, what),
        RESOURCES.map(({key, format}) => h('td', {}, node[what] ? format(node[what][FIELDS[key]]) : '–')))))),
    leaving.length > 0 && [h('h3', {}, `${count(leaving.length, 'pod')} would leave`), podList(leaving)],
    arriving.length > 0 && [h('h3', {}, `${count(arriving.length, 'pod')} would arrive`), podList(arriving)]);
}

/** @param {{pod: string, missing: string[]}[]} pods */
const unsized = (pods) => pods.length > 0 && card('Pods without requests', number(pods.length),
  h('p.none', {}, 'Packing cannot see what these use. Give them requests before you drain a node.'),
  podList(pods.map(({pod, missing}) => [pod, h('small', {}, `no ${missing.join(' or ')}`)])));
