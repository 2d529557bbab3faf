// The running pods' requests that snug has no advice for, by cause.

import {h} from './dom.js';
import {RESOURCES, percent} from './format.js';
import {causesTable} from './held.js';
import {card} from './parts.js';

/** @typedef {import('./rows.js').Amount} Amount */
/** @typedef {{amount: Amount, of: Amount, causes: import('./held.js').Cause[], unread?: string}} Unadvised */

/** @param {Unadvised} unadvised */
export function unadvisedCard({amount, of, causes, unread}) {
  if (!causes.length) return null;
  const total = RESOURCES.filter(({key}) => amount[key])
    .map(({key, format, noun}) => `${format(amount[key])} of ${noun} (${percent(amount[key] / of[key])})`).join(' and ');
  return card('No advice', null,
    h('p.none', {}, `Of what running pods request, ${total} is not advised on.`, unread && ` Bare pods and Jobs are not counted: ${unread}`),
    causesTable(causes, 'What would bring advice'));
}
