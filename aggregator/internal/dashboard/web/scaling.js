// A workload's HPA: replicas over time beside the scale point, and the advice that changes both.

import {diffTable} from './change.js';
import {pointsOf, timeline} from './charts.js';
import {h} from './dom.js';
import {CPU, MEMORY, number} from './format.js';
import {frees} from './held.js';
import {card} from './parts.js';

/**
 * @typedef {{hpa: string, resource: 'cpu' | 'memory', container: string, percent: number, minReplicas: number, maxReplicas: number,
 *   scalePoint: number, topLoad: number, newScalePoint?: number}} Target
 */

/** @param {any} page @param {any[][] | undefined} scaled  one pod's hours for each target @param {string} none */
export function scalingCard({targets, withHPA, heldBack}, scaled, none) {
  if (!targets) return null;
  const names = [...new Set(targets.map((/** @type {Target} */ {hpa}) => hpa))];
  return card(`HPA ${names.join(', ')}`, 'The scale point is the usage of one pod that the HPA aims for',
    targets.map((/** @type {Target} */ target, /** @type {number} */ i) => charts(target, scaled?.[i] ?? [], none)),
    withHPA && [
      h('div.resource-head', {}, h('h3', {}, 'Advice together with the HPA'),
        frees(heldBack.freedWithHPA) && h('span.label', {}, `Against Apply alone, it ${frees(heldBack.freedWithHPA)}`)),
      h('div.grid.two.top', {}, diffTable(withHPA.diff), h('p.reason', {}, withHPA.reason)),
    ]);
}

/** @param {Target} target @param {any[]} hours @param {string} none */
function charts(target, hours, none) {
  const {container, percent, minReplicas, maxReplicas, scalePoint, topLoad, newScalePoint = scalePoint} = target;
  const {label, exact: format, base} = target.resource === 'cpu' ? CPU : MEMORY;
  /** @param {string} field @param {import('./charts.js').Scale} scale @param {string} what */
  const chart = (field, scale, what) =>
    (hours.length ? timeline(pointsOf(hours, field), scale, what) : h('p.none', {}, none));
  const bounds = [{kind: 'request', label: 'minimum', value: minReplicas}, {kind: 'limit', label: 'maximum', value: maxReplicas, far: true}];
  const points = [{kind: 'request', label: 'scale point', value: scalePoint}];
  if (newScalePoint !== scalePoint) points.push({kind: 'advice', label: 'new point', value: newScalePoint});
  const usage = {label: `${label} of one pod`, format, base, levels: points};
  return h('div.grid.two.scaling', {},
    h('div.resource', {}, h('div.resource-head', {}, h('h3', {}, 'Replicas'), `${minReplicas} to ${maxReplicas}, for a top load of ${format(topLoad)}`),
      chart('pods', {label: 'Replicas', format: number, base: 10, levels: bounds}, 'Mean replicas')),
    h('div.resource', {},
      h('div.resource-head', {}, h('h3', {}, container ? `${label} of ${container}` : usage.label),
        `Scale point ${format(scalePoint)}, ${percent ? `${percent}% of the request` : 'as an AverageValue'}`),
      target.resource === 'cpu' ? chart('cpuMeanMillicores', usage, 'Hourly mean') : chart('memoryPeakBytes', usage, 'Hourly peak')));
}
