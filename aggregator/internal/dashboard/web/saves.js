// Each change from its yes to its outcome. These stand above every page, and outlast a reload, so that none is missed.

import {call} from './api.js';
import {fill, h} from './dom.js';
import {failure, notice, quote} from './parts.js';
import {keyOf, workloadLink} from './route.js';

/** @typedef {{phase: string, done?: string, effect?: string, scaler?: string, notes?: string[], failure?: {state: string, message: string}}} Outcome */
/**
 * @typedef {object} Save
 * @property {string} id
 * @property {import('./route.js').Ref} workload
 * @property {Outcome} outcome
 * @property {boolean} [cancelling]
 * @property {boolean} [lost]  snug ui does not answer, so the outcome may have moved on
 */

const NOT_MADE = 'The change was not made.';
const CHECK = 'Look at the workload, here or with `snug get`, before you try again.';

/** @type {import('./parts.js').Failures} */
const FAILURES = {
  stale: ['Nothing was changed.', 'Review the change again.'],
  unknown: ['It is not known whether the change was written.', CHECK],
  forbidden: [NOT_MADE, 'You lack the right named below.'],
  login: [NOT_MADE, 'The cluster does not accept your login.'],
  unreachable: [NOT_MADE, 'The cluster could not be reached.'],
  missing: [NOT_MADE, 'It has been deleted.'],
  failed: [NOT_MADE, ''],
};

/** @type {Map<Save, HTMLElement>} */
const shown = new Map();
/** @type {HTMLElement} */
let region;
let changed = () => {};

const store = () => sessionStorage.setItem('saves', JSON.stringify([...shown.keys()]));

/** @param {Save} save */
const underWay = ({outcome}) => ['shown', 'writing', 'rolling'].includes(outcome.phase);

/** @param {HTMLElement} element @param {() => void} onChange  is called whenever the cluster may have changed */
export function followSaves(element, onChange) {
  [region, changed] = [element, onChange];
  for (const save of JSON.parse(sessionStorage.getItem('saves') ?? '[]')) follow(save, Promise.resolve());
  addEventListener('hashchange', () => [...shown.keys()].filter(({outcome}) => outcome.phase === 'done').forEach(dismiss));
}

/** @param {string} id @param {string[]} accept  the refusals that the user has accepted @param {import('./route.js').Ref} workload */
export function save(id, accept, workload) {
  [...shown.keys()].filter((earlier) => keyOf(earlier.workload) === keyOf(workload) && !['writing', 'rolling'].includes(earlier.outcome.phase)).forEach(dismiss);
  // An answer can be lost after the write, so only the outcome counts.
  follow({id, workload, outcome: {phase: 'shown'}}, call('apply', {id, accept}).catch(() => {}));
}

/** @param {Save} save @param {Promise<unknown>} sent  ends once the yes is no longer on its way */
async function follow(save, sent) {
  let answered = false;
  const answer = sent.then(() => answered = true);
  shown.set(save, region.appendChild(h('div.save')));
  draw(save);
  while (shown.has(save) && underWay(save)) {
    const pause = new Promise((resolve) => setTimeout(resolve, save.lost || save.outcome.phase === 'rolling' ? 1000 : 250));
    await (answered ? pause : Promise.race([pause, answer]));
    const before = {...save};
    try {
      // A yes that has not arrived by now is withdrawn, so that it cannot be acted on later.
      if (save.cancelling || answered && (await call(`outcome?id=${save.id}`)).phase === 'shown') await call('cancel', {id: save.id});
      [save.outcome, save.lost] = [await call(`outcome?id=${save.id}`), false];
    } catch {
      save.lost = true;
    }
    const moved = save.outcome.phase !== before.outcome.phase && save.outcome.phase !== 'writing';
    if (moved || !save.lost !== !before.lost) draw(save);
    if (moved) changed();
  }
}

/** @param {Save} save */
function dismiss(save) {
  shown.get(save)?.remove();
  shown.delete(save);
  store();
}

/** @param {Save} save */
function draw(save) {
  const element = shown.get(save);
  if (!element) return;
  const saving = ['shown', 'writing'].includes(save.outcome.phase) && !save.lost;
  const button = saving ? h('button.cancel', {'aria-disabled': String(!!save.cancelling), onclick: () => {
    save.cancelling = true;
    draw(save);
  }}, 'Cancel') : h('button.dismiss', {onclick: () => dismiss(save)}, 'Dismiss');
  const focused = element.contains(document.activeElement);
  const {namespace, name} = save.workload;
  fill(element, describe(save), h('div.actions', {}, h('a', {href: workloadLink(save.workload)}, `${namespace}/${name}`), button));
  if (focused) button.focus();
  store();
}

/** @param {Save} save */
function describe({outcome, cancelling, lost}) {
  const {phase, done = '', effect, scaler, notes = []} = outcome;
  const late = cancelling && 'It was too late to cancel. ';
  if (phase === 'unfinished' || phase === 'rolling' && lost) {
    return notice('warning', done, `The HPA’s last step is not known to be done, so ${scaler} may keep an AverageValue target, ` +
      'which scales alike. Applying with the HPA again finishes it.', quote(outcome.failure?.message ?? 'snug ui does not answer'));
  }
  if (lost) return failure({state: 'unknown', message: 'snug ui stopped answering during the save'}, FAILURES);
  switch (phase) {
    case 'rolling':
      return notice('info', done, late, `Waiting for the rollout. ${scaler} has an AverageValue target until every pod has the new ` +
        'requests. That scales alike, so it is safe to close this page or to stop snug ui.');
    case 'done':
      return notice('done', done, late, scaler ? `${scaler} has its new target.` : effect, notes.map(quote));
    case 'overtaken':
      return notice('info', done, `A later change has replaced it, before ${scaler} got its new target.`, quote(outcome.failure?.message ?? ''));
    case 'cancelled':
      return notice('info', 'Nothing was changed.', cancelling ? 'You cancelled it in time.' : 'The request did not reach snug ui.');
    case 'failed':
      return failure(outcome.failure, FAILURES);
  }
  return notice('info', cancelling ? 'Cancelling…' : 'Saving…', cancelling ? 'A write that has been sent goes on.' : 'The change is checked again, then written.');
}
