// All that the dashboard knows of money. With no price there is none.

import {fill, h} from './dom.js';
import {Gi, number, signed} from './format.js';
import {tile} from './parts.js';
import {note} from './route.js';

/** @typedef {{cpu?: number, memory?: number, currency?: string}} Policy  the cluster's prices */
/** @typedef {{cpu: number, memory: number, currency: string, currencyGiven: boolean}} Flags  those of `snug ui` */
/** @typedef {{cpu: number, memory: number, before: string, after: string}} Prices  for a core-hour and a GiB-hour; zero means none */

const HOURS_A_MONTH = 730;
const UNITS = {cpu: 'core-hour', memory: 'GiB-hour'};
const KEYS = /** @type {const} */ (['cpu', 'memory']);
const NAMES = KEYS.map((key) => `${key}-price`);

/** A link's prices hold in this tab, and leave the user's own as they are. @param {URLSearchParams} params */
export function adoptPrices(params) {
  for (const name of NAMES) {
    if (params.has(name)) sessionStorage.setItem(name, params.get(name) ?? '');
  }
}

/** Takes a decimal point or a decimal comma. @param {string} text @returns {{price: number, fault?: string}} */
function parsePrice(text) {
  const typed = text.trim();
  if (/^[-−]/.test(typed)) return {price: 0, fault: 'cannot be negative'};
  if (/^[1-9]\d{0,2},\d{3}$/.test(typed)) return {price: 0, fault: `is unclear: write ${typed.replace(',', '.')} or ${typed.replace(',', '')}`};
  if (typed && !/^(\d{1,12}[.,]?|\d{0,12}[.,]\d+)(e-\d+)?$/.test(typed)) return {price: 0, fault: 'must be a number, such as 0.031'};
  return {price: Number(typed.replace(',', '.'))};
}

/** As on the command line, a code follows the amount. @param {Policy | undefined} policy @param {Flags} flags */
function currencyOf(policy, flags) {
  if (!policy || flags.currencyGiven) return {before: flags.currency, after: ''};
  const {currency = ''} = policy;
  return /^\p{L}+$/u.test(currency) ? {before: '', after: ` ${currency}`} : {before: currency, after: ''};
}

/**
 * The prices that hold in this tab. What was typed on an earlier day gives way to the cluster's.
 * @param {Policy | undefined} policy @param {Flags} flags
 * @returns {{texts: string[], faults: (string | undefined)[], prices: Prices | null, own: boolean}}  own says that they are not the cluster's
 */
export function pricing(policy, flags) {
  const texts = KEYS.map((key, i) =>
    sessionStorage.getItem(NAMES[i]) ?? String(!policy && localStorage.getItem(NAMES[i]) || flags[key] || policy?.[key] || ''));
  const read = texts.map(parsePrice);
  const [cpu, memory] = read.map(({price}) => price);
  const faults = read.map(({fault}, i) => fault && `The price of a ${UNITS[KEYS[i]]} ${fault}. `);
  const faulty = faults.some(Boolean);
  return {
    texts, faults, prices: !faulty && cpu + memory > 0 ? {cpu, memory, ...currencyOf(policy, flags)} : null,
    own: faulty || cpu !== (policy?.cpu ?? 0) || memory !== (policy?.memory ?? 0),
  };
}

/** @param {{coreHours: number, gibHours: number}} amount @param {Prices} prices */
export const worthOf = ({coreHours, gibHours}, prices) => coreHours * prices.cpu + gibHours * prices.memory;

/** What requests are worth for a month. @param {import('./rows.js').Amount} amount @param {Prices} prices */
export const monthly = ({cpu, memory}, prices) => HOURS_A_MONTH * worthOf({coreHours: cpu / 1000, gibHours: memory / Gi}, prices);

/** @param {number} worth @param {Prices} prices */
export const money = (worth, {before, after}) => signed(worth, (size) => before + (size < 1000 ? size.toFixed(2) : number(size)) + after);

/** Such as "$0.04 a core-hour". @param {Prices} prices */
export const rates = (prices) =>
  KEYS.filter((key) => prices[key]).map((key) => `${prices.before}${prices[key]}${prices.after} a ${UNITS[key]}`).join(' and ');

/**
 * @param {import('./rows.js').Amount} freed @param {Policy | undefined} policy @param {Flags} flags
 * @param {(prices: Prices | null) => void} priced  is told at once, and of each change
 */
export function moneyTile(freed, policy, flags, priced) {
  const [value, remark] = [h('output', {id: 'money'}), h('span', {id: 'price-remark', role: 'status'})];
  const inputs = pricing(policy, flags).texts.map((text, i) => h('input', {
    id: NAMES[i], value: text, inputmode: 'decimal', placeholder: 'price', autocomplete: 'off', 'aria-describedby': 'price-remark',
    oninput: () => {
      localStorage.setItem(NAMES[i], inputs[i].value);
      sessionStorage.setItem(NAMES[i], inputs[i].value);
      update();
    },
  }));
  const reset = h('button.link', {id: 'cluster-prices', onclick: () => {
    inputs.forEach((input, i) => sessionStorage.setItem(input.id, input.value = String(policy?.[KEYS[i]] ?? '')));
    update();
  }}, 'Use the cluster’s prices');

  function update() {
    const {faults, prices, own} = pricing(policy, flags);
    inputs.forEach((input, i) => {
      input.ariaInvalid = String(!!faults[i]);
      input.style.width = `${Math.max(input.value.length, 5) + 2.5}ch`;
    });
    const faulty = faults.some(Boolean);
    fill(value, prices ? [money(monthly(freed, prices), prices), h('small', {}, ' a month')] : h('small', {}, faulty ? 'Not known' : 'Give your prices'));
    fill(remark, faulty && h('span.fault', {}, faults), prices && !(prices.cpu && prices.memory) && `Of ${prices.cpu ? 'CPU' : 'memory'} alone. `,
      policy && (own ? reset : 'At the cluster’s prices'));
    priced(prices);
    // The cluster's prices stay out of a link, so that it follows them when they change.
    const share = () => value.isConnected && note(Object.fromEntries(inputs.map((input) => [input.id, own ? input.value : ''])));
    if (value.isConnected) share();
    else requestAnimationFrame(share);
  }

  update();
  return tile('Worth of the freed requests', value,
    [h('span.prices', {}, inputs.map((input, i) => h('label', {}, input, UNITS[KEYS[i]]))), remark]);
}
