// What the list of workloads means.

import {h} from './dom.js';
import {DAY, Gi, RESOURCES, count} from './format.js';
import {badge, noAggregator, notice, prose, warnings} from './parts.js';
import {workloadLink} from './route.js';

/** @typedef {{cpu: number, memory: number}} Amount */
/**
 * @typedef {import('./route.js').Ref & {replicas: number, requested: Amount, recommended: Amount, used?: Amount,
 *   advice: 'none' | 'provisional' | 'settled', lastOOM?: string}} Row
 */
/** @typedef {{workloads: Row[], kills: any[], warnings?: string[], noAggregator?: string}} List */

/** Negative for a workload that needs more. @param {Row} row @param {keyof Amount} key */
export const freed = (row, key) => row.requested[key] - row.recommended[key];

/** Both resources as one number. As in `snug get`, 4Gi count as a core. @param {Row} row */
export const waste = (row) => freed(row, 'cpu') / 1000 + freed(row, 'memory') / (4 * Gi);

/** @param {Row} row */
export const needsMore = (row) => RESOURCES.some(({key}) => freed(row, key) < 0);

/** @param {Row} row */
export const killedLately = (row) => !!row.lastOOM && Date.now() - Date.parse(row.lastOOM) < 7 * DAY;

/** @template T @param {T[]} items @param {(item: T) => number} of */
export const sum = (items, of) => items.reduce((total, item) => total + of(item), 0);

/** @param {Row} row */
export const badges = (row) => [
  killedLately(row) && badge('killed', '× OOM'),
  needsMore(row) && badge('short', '▲ needs more'),
  row.advice === 'provisional' && badge('plain', 'provisional'),
  row.advice === 'none' && badge('plain', 'no advice'),
];

/** @param {import('./route.js').Ref} ref */
export const nameOf = (ref) => h('span.name', {}, h('a', {href: workloadLink(ref)}, ref.name), h('small', {}, `${ref.namespace} · ${ref.kind}`));

/** Says what is missing from the list, and what to do about it. @param {List} list */
export function notices({workloads, ...list}) {
  const provisional = workloads.filter((row) => row.advice === 'provisional').length;
  const settled = workloads.some((row) => row.advice === 'settled');
  let state;
  if (!workloads.length) {
    state = notice('info', 'There are no workloads here.',
      prose('Deploy something and choose Refresh, or run `snug ui` with another `--context` or `-n`.'));
  } else if (!settled && provisional) {
    state = notice('info', 'snug is warming up.',
      `The advice for ${count(provisional, 'workload')} is provisional. It settles after the warm-up, 24 hours by default: look now, and apply then.`);
  } else if (!settled) {
    state = notice('info', 'There is no advice yet.',
      prose('The first comes 5 minutes after snug starts to sample. If that has passed, run `snug status`.'));
  }
  return [state, noAggregator(list.noAggregator), warnings(list.warnings)];
}
