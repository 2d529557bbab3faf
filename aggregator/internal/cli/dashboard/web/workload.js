// One workload: what it used, what it should have, and why.

import {call, forget} from './api.js';
import {review} from './change.js';
import {distribution, timeline} from './charts.js';
import {fill, h} from './dom.js';
import {RESOURCES, count, killCause, moment, percent} from './format.js';
import {badge, card, failure, noAggregator, notice, prose, quote} from './parts.js';
import {link} from './route.js';
import {badges} from './rows.js';

/** @typedef {import('./format.js').Resource} Resource */

const KILLS_SHOWN = 5;

/** @param {URLSearchParams} params */
export async function workload(params) {
  const element = h('div.stack');
  /** @param {string} [done] */
  async function draw(done) {
    const page = await call(`workload?${params}`);
    fill(element, contents(page, done, (message) => {
      forget();
      draw(message).then(() => element.querySelector('.actions button')?.focus(),
        (error) => fill(element, notice('done', message), failure(error)));
    }));
  }
  await draw();
  return element;
}

/** @param {any} page @param {string | undefined} done @param {(message: string) => void} changed */
function contents(page, done, changed) {
  return [
    h('div.page-head', {},
      h('h1', {}, page.name),
      h('p', {}, `${page.kind} in `, h('a', {href: link('/workloads', {namespace: page.namespace})}, page.namespace), ` · ${count(page.replicas, 'pod')} `, badges(page)),
      h('div.actions', {},
        page.undoable && h('button', {id: 'undo', onclick: () => review(page, true, changed)}, 'Undo the last change…'),
        page.advice !== 'none' && h('button.primary', {id: 'apply', onclick: () => review(page, false, changed)}, 'Apply…'))),
    done && notice('done', done, 'Its controller replaces the pods by its own strategy.'),
    page.noAdvice && notice('info', 'There is no advice for it yet.', quote(page.noAdvice)),
    page.advice === 'provisional' && notice('info', 'This advice is provisional.',
      `It rests on little history${page.settlesAt ? `, and settles on ${moment(page.settlesAt)}` : ''}. Let it settle before you lower anything.`),
    page.blocked && notice('warning', 'The advice cannot be applied.', quote(page.blocked)),
    page.managedBy && notice('info', `${page.managedBy} manages it,`, prose('and would revert a change made here. Put the output of `snug apply -o patch` in its source.')),
    noAggregator(page.noAggregator),
    page.containers.map(container),
  ];
}

/** @param {any} c */
function container(c) {
  const kills = c.history?.kills ?? [];
  const marks = [
    badge('plain', {app: 'container', init: 'init container', sidecar: 'sidecar'}[/** @type {'app'} */ (c.role)] ?? c.role),
    c.advice?.injected && badge('plain', 'injected, so Apply leaves it alone'),
    c.advice?.capped && badge('short', '▲ held down by a maximum'),
    c.advice?.suspectedLeak && badge('killed', '× suspected leak'),
  ];
  return card(c.name, marks, h('div.grid.two', {}, RESOURCES.map((resource) => h('div.resource', {},
    h('div.resource-head', {}, h('h3', {}, resource.label), step('Request', c.requests, c.newRequests, resource), step('Limit', c.limits, c.newLimits, resource)),
    charts(c, resource),
    c.advice?.reason[resource.key] && h('p.reason', {}, c.advice.reason[resource.key]),
    h('ul.facts', {}, facts(c.history, resource).map((fact) => fact && h('li', {}, fact)),
      resource.key === 'memory' && [
        kills.slice(-KILLS_SHOWN).reverse().map((/** @type {any} */ kill) => h('li', {}, `${moment(kill.time)}: ${killCause(kill)}`)),
        kills.length > KILLS_SHOWN && h('li', {}, `and ${count(kills.length - KILLS_SHOWN, 'earlier kill')}`),
      ])))));
}

/** @param {string} label @param {import('./rows.js').Amount} before @param {import('./rows.js').Amount} after @param {Resource} resource */
function step(label, before, after, {key, format}) {
  const show = (/** @type {number} */ amount) => (amount ? format(amount) : 'none');
  return h('span.step', {}, h('span.label', {}, label), ' ', show(before[key]),
    after[key] !== before[key] && [' → ', h(after[key] < before[key] ? 'b.less' : 'b.more', {}, show(after[key]))]);
}

/** @param {any} c @param {Resource} resource */
function charts(c, resource) {
  const {history} = c;
  if (!history?.hours?.length && !history?.kills?.length) return h('p.none', {}, 'There are no samples to draw.');
  const isCPU = resource.key === 'cpu';
  const levels = /** @type {import('./charts.js').Level[]} */ ([
    {kind: 'limit', value: c.limits[resource.key]},
    {kind: 'request', value: c.requests[resource.key]},
    {kind: 'advice', value: c.advice ? c.newRequests[resource.key] : 0},
  ]).filter((level) => level.value);
  const points = (history.hours ?? []).map((/** @type {any} */ hour) => ({
    time: Date.parse(hour.start),
    ...(isCPU ? {value: hour.cpuMeanMillicores, high: Math.max(hour.cpuHighMillicores, hour.cpuMeanMillicores)} : {value: hour.memoryPeakBytes}),
  }));
  const bins = isCPU ? history.cpuMinutes : history.memory;
  return [
    timeline(points, levels, isCPU ? [] : history.kills ?? [], resource),
    bins?.length > 0 && distribution(bins, levels, resource, isCPU ? 'Minute means' : 'Samples of the working set'),
  ];
}

/** @param {any} history @param {Resource} resource @returns {(string | false)[]} */
function facts(history, {key}) {
  if (!history) return [];
  const startup = history.startup?.[key];
  return [
    startup && `Start-up peaks at ${readable(startup)}`,
    key === 'cpu' && history.throttled >= 0.005 && `Throttled in ${percent(history.throttled)} of periods`,
    key === 'memory' && history.unreclaimable && `Without page cache, it peaks at ${readable(history.unreclaimable)}`,
  ];
}

/** Measured quantities are exact, such as 734012Ki. @param {string} quantity */
function readable(quantity) {
  const [, amount, suffix] = /^(\d+)(Ki)?$/.exec(quantity) ?? [];
  const bytes = Number(amount) * (suffix ? 1024 : 1);
  return bytes > 2 ** 20 ? RESOURCES[1].format(bytes) : quantity;
}
