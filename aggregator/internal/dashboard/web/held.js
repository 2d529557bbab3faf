// The waste that applying the advice leaves, by its cause.

import {h} from './dom.js';
import {RESOURCES} from './format.js';
import {card} from './parts.js';
import {sum} from './rows.js';

/** @typedef {import('./rows.js').Amount} Amount */
/** @typedef {{what: string, remedy: string, amount: Amount}} Cause */
/** @typedef {{causes: Cause[], freedWithHPA: Amount}} HeldBack */

/** Such as "frees 2 cores of CPU". It is empty for no change. @param {Amount} amount */
export const frees = (amount) => RESOURCES.filter(({key}) => amount[key])
  .map(({key, format, noun}) => `${amount[key] > 0 ? 'frees' : 'takes'} ${format(Math.abs(amount[key]))} of ${noun}`).join(' and ');

/** @param {HeldBack} held @param {import('./dom.js').Child} [link] */
export function heldCard({causes, freedWithHPA}, link) {
  if (!causes.length) return null;
  const total = RESOURCES.filter(({key}) => causes.some(({amount}) => amount[key]))
    .map(({key, format, noun}) => `${format(sum(causes, ({amount}) => amount[key]))} of ${noun}`).join(' and ');
  return card('Held back', link,
    h('p.none', {}, `After Apply, ${total} would stay requested above the need.`,
      frees(freedWithHPA) && ` Applying with the HPA ${frees(freedWithHPA)} besides.`),
    causesTable(causes, 'What would free it'));
}

/** @param {Cause[]} causes @param {string} remedies  the last column's title */
export const causesTable = (causes, remedies) => h('table.held', {},
  h('thead', {}, h('tr', {}, ['By', 'CPU', 'Memory', remedies].map((title) => h('th', {scope: 'col'}, title)))),
  h('tbody', {}, causes.map(({what, remedy, amount}) => h('tr', {},
    h('th', {scope: 'row'}, what), RESOURCES.map(({key, format}) => h('td', {}, format(amount[key]))), h('td', {}, remedy)))));
