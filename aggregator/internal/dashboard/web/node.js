// One node: its card in the grid, and its details.

import {h} from './dom.js';
import {RESOURCES, count, number, percent} from './format.js';
import {badge, bar, card, prose} from './parts.js';

/** @typedef {{cpuMillicores: number, memoryBytes: number, other?: Record<string, number>}} Amounts */
/**
 * @typedef {{name: string, pool?: string, removable: boolean, reason: string, cordoned: boolean, notReady: boolean, virtual: boolean, deleting: boolean,
 *   taints?: {key: string, value?: string, effect: string}[], moves?: {pod: string, to: string}[],
 *   allocatable: Amounts, requested: Amounts, recommended: Amounts, after: Amounts, used?: Amounts}} ClusterNode
 */
/** @typedef {{basis: string, readAt: string, nodes: ClusterNode[], freed: Amounts, podsWithoutRequests: any[], warnings?: string[]}} Plan */

const PODS_SHOWN = 50;
export const FIELDS = /** @type {const} */ ({cpu: 'cpuMillicores', memory: 'memoryBytes'});

/** @param {ClusterNode} node */
const states = (node) => Object.entries({Virtual: node.virtual, NotReady: node.notReady, Cordoned: node.cordoned, Deleting: node.deleting})
  .filter(([, set]) => set).map(([word]) => word);

/** @param {ClusterNode} node */
const taints = (node) => (node.taints ?? []).map(({key, value, effect}) => `${key}${value ? `=${value}` : ''}:${effect}`);

/** Resources such as GPUs. Only those have a domain. @param {...Amounts} amounts */
export const extendedIn = (...amounts) => Object.keys(Object.assign({}, ...amounts.map(({other}) => other))).filter((name) => name.includes('/')).sort();

/** @param {ClusterNode} node */
const extended = (node) => extendedIn(node.allocatable, node.requested);

/** All that a search finds it by. @param {ClusterNode} node */
export const wordsOf = (node) => [node.name, node.pool, ...states(node), ...taints(node), ...extended(node)].join(' ').toLowerCase();

/** @param {string} label @param {string} text @param {number} now @param {number} after @param {number} all */
const meter = (label, text, now, after, all) => h('span.fill', {},
  h('span.what', {}, label), h('span', {}, text), bar('requested', now / (all || Infinity)), bar('recommended', after / (all || Infinity)));

/** @param {ClusterNode} node @param {() => void} choose */
export function nodeCard(node, choose) {
  const {requested, after, allocatable} = node;
  return h(node.removable ? 'button.node.removable' : 'button.node', {value: node.name, onclick: choose},
    h('b', {}, node.name),
    node.pool && h('small', {}, `Pool ${node.pool}`),
    h('span.badges', {}, node.removable ? badge('go', '✓ can go') : badge('plain', 'stays'),
      states(node).map((word) => badge(word === 'NotReady' ? 'killed' : word === 'Virtual' ? 'plain' : 'short', word)),
      // These taints only repeat the node's state.
      taints(node).filter((taint) => !/^node\.kubernetes\.io\/(unschedulable|not-ready):/.test(taint)).map((taint) => badge('gap', taint))),
    node.virtual ? h('small', {}, 'It has no capacity of its own, and is in no total.') : [
      RESOURCES.map(({key, label}) => {
        const [now, then, all] = [requested, after, allocatable].map((amounts) => amounts[FIELDS[key]]);
        return meter(label, `${percent(now / (all || Infinity))} → ${percent(then / (all || Infinity))}`, now, then, all);
      }),
      extended(node).map((name) => {
        const [now, then, all] = [requested, after, allocatable].map((amounts) => amounts.other?.[name] ?? 0);
        return meter(name, `${number(now)} → ${number(then)} of ${number(all)}`, now, then, all);
      }),
    ]);
}

/** @param {import('./dom.js').Child[]} items */
export const podList = (items) => h('ul.pods', {tabindex: 0}, items.slice(0, PODS_SHOWN).map((item) => h('li', {}, item)),
  items.length > PODS_SHOWN && h('li', {}, prose(`and ${number(items.length - PODS_SHOWN)} more, which \`snug nodes -o wide\` lists`)));

/** @param {ClusterNode} node @param {ClusterNode[]} nodes */
export function nodeDetails(node, nodes) {
  const leaving = (node.moves ?? []).map((move) => [move.pod, h('small', {}, `to ${move.to}`)]);
  const arriving = nodes.flatMap((from) => (from.moves ?? []).filter((move) => move.to === node.name)
    .map((move) => [move.pod, h('small', {}, `from ${from.name}`)]));
  return card(node.name, [node.pool && `Pool ${node.pool}`, ...states(node)].filter(Boolean).join(', '),
    h('p.reason', {}, h('b', {}, node.removable ? 'It can go: ' : 'It stays: '), node.reason),
    !node.virtual && amountsTable(node),
    node.taints && [h('h3', {}, 'Taints'), h('ul.facts', {}, taints(node).map((taint) => h('li', {}, taint)))],
    leaving.length > 0 && [h('h3', {}, `${count(leaving.length, 'pod')} would leave`), podList(leaving)],
    arriving.length > 0 && [h('h3', {}, `${count(arriving.length, 'pod')} would arrive`), podList(arriving)]);
}

/** @param {ClusterNode} node */
function amountsTable(node) {
  const kinds = /** @type {const} */ (['allocatable', 'requested', 'recommended', 'used', 'after']);
  const others = extended(node).map((name) => {
    const [all, now, , , then] = kinds.map((kind) => number(node[kind]?.other?.[name] ?? 0));
    return h('li', {}, `${name}: ${now} of ${all} requested, and ${then} after`);
  });
  return [
    h('table.amounts', {},
      h('thead', {}, h('tr', {}, h('td'), RESOURCES.map(({label}) => h('th', {scope: 'col'}, label)))),
      h('tbody', {}, kinds.map((kind) => h('tr', {}, h('th.label', {scope: 'row'}, kind),
        RESOURCES.map(({key, format}) => h('td', {}, node[kind] ? format(node[kind][FIELDS[key]]) : 'no data')))))),
    others.length > 0 && h('ul.facts', {}, others),
  ];
}
