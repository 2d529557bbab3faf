// All that the dashboard knows of money. With no price there is none.

import {fill, h} from './dom.js';
import {Gi, number} from './format.js';
import {tile} from './parts.js';
import {note} from './route.js';

/** @typedef {{cpu: number, memory: number, currency: string}} Prices  for a core-hour and a GiB-hour; zero means none */

const HOURS_A_MONTH = 730;
const UNITS = {cpu: 'core-hour', memory: 'GiB-hour'};
const KEYS = /** @type {const} */ (['cpu', 'memory']);

/** A link's prices hold in this tab, and leave the user's own as they are. @param {URLSearchParams} params */
export function adoptPrices(params) {
  for (const name of KEYS.map((key) => `${key}-price`)) {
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

/** What requests are worth for a month. @param {import('./rows.js').Amount} amount @param {Prices} prices */
function monthly({cpu, memory}, prices) {
  const worth = HOURS_A_MONTH * ((cpu / 1000) * prices.cpu + (memory / Gi) * prices.memory);
  return `${worth < 0 ? '−' : ''}${prices.currency}${Math.abs(worth) < 10 ? Math.abs(worth).toFixed(2) : number(Math.round(Math.abs(worth)))}`;
}

/** @param {import('./rows.js').Amount} freed @param {Prices} given  hold until the user types others */
export function moneyTile(freed, given) {
  const [value, remark] = [h('output', {id: 'money'}), h('span', {id: 'price-remark', role: 'status'})];
  const inputs = KEYS.map((key) => {
    const id = `${key}-price`;
    return h('input', {
      id, inputmode: 'decimal', placeholder: 'price', autocomplete: 'off', 'aria-describedby': 'price-remark',
      value: sessionStorage.getItem(id) ?? (localStorage.getItem(id) || given[key] || ''),
      oninput: (/** @type {any} */ {target}) => {
        for (const storage of [sessionStorage, localStorage]) storage.setItem(id, target.value);
        update();
      },
    });
  });

  function update() {
    const read = inputs.map((input) => parsePrice(input.value));
    inputs.forEach((input, i) => {
      input.ariaInvalid = String(!!read[i].fault);
      input.style.width = `${Math.max(input.value.length, 5) + 2.5}ch`;
    });
    const faults = read.map(({fault}, i) => fault && `The price of a ${UNITS[KEYS[i]]} ${fault}. `).filter(Boolean);
    const [cpu, memory] = read.map(({price}) => price);
    const priced = !faults.length && cpu + memory > 0;
    fill(value, priced ? [monthly(freed, {...given, cpu, memory}), h('small', {}, ' a month')]
      : h('small', {}, faults.length ? 'Not known' : 'Give your prices'));
    fill(remark, faults.length > 0 && h('span.fault', {}, faults), priced && !(cpu && memory) && `Of ${cpu ? 'CPU' : 'memory'} alone`);
    if (value.isConnected) share();
  }

  const share = () => note(Object.fromEntries(inputs.map((input) => [input.id, input.value])));
  update();
  requestAnimationFrame(() => value.isConnected && share());
  return tile('Worth of the freed requests', value,
    [h('span.prices', {}, inputs.map((input, i) => h('label', {}, input, UNITS[KEYS[i]]))), remark]);
}
