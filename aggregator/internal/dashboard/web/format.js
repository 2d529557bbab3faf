// Numbers and times as people read them.

const Mi = 2 ** 20;
export const Gi = 2 ** 30;
export const HOUR = 3_600_000;
export const DAY = 24 * HOUR;

const digits = [0, 1, 2].map((maximumFractionDigits) => new Intl.NumberFormat('en', {maximumFractionDigits}));

/** About three significant digits. @param {number} n */
export const number = (n) => digits[Math.abs(n) < 10 ? 2 : Math.abs(n) < 100 ? 1 : 0].format(n);

/** With a true minus sign. @param {number} n @param {(size: number) => string} format */
export const signed = (n, format) => (n < 0 ? '−' : '') + format(Math.abs(n));

/** Core-hours or GiB-hours. @param {number} n */
export const hours = (n) => signed(n, number);

/** @param {number} share */
export const percent = (share) => `${Math.round(share * 100)}%`;

/** @param {number} n @param {string} noun */
export const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? '' : 's'}`;

// Amounts are written as the command line writes them. One container's are exact, as in its reasons and its diff.

/** @param {number} millicores */
function exactCPU(millicores) {
  const whole = Math.round(millicores);
  return whole % 1000 ? `${whole}m` : whole ? count(whole / 1000, 'core') : '0';
}

/** @param {number} bytes */
function exactMemory(bytes) {
  const whole = Math.round(bytes / Mi);
  return whole % 1024 ? `${whole}Mi` : whole ? `${whole / 1024}Gi` : bytes ? `${Math.round(bytes / 1024)}Ki` : '0';
}

/** @param {number} millicores */
const cpu = (millicores) => (Math.abs(millicores) < 10_000 ? exactCPU(millicores) : count(millicores / 1000, 'core'));

/** @param {number} bytes */
const memory = (bytes) => (Math.abs(bytes) < 10 * Gi ? exactMemory(bytes) : `${number(bytes / Gi)}Gi`);

export const fixed = new Intl.NumberFormat('en', {minimumFractionDigits: 2, maximumFractionDigits: 2});

/**
 * @typedef {object} Resource
 * @property {'cpu' | 'memory'} key
 * @property {string} label
 * @property {string} noun  within a sentence
 * @property {(n: number) => string} format  rounds a large sum
 * @property {(n: number) => string} exact
 * @property {{unit: string, format: (n: number) => string}} column  one unit for all, so that digits line up
 * @property {number} base  of round numbers
 */

/** @type {Resource} */
export const CPU = {
  key: 'cpu', label: 'CPU', noun: 'CPU', format: cpu, exact: exactCPU, base: 10,
  column: {unit: 'cores', format: (n) => fixed.format(n / 1000)},
};
/** @type {Resource} */
export const MEMORY = {
  key: 'memory', label: 'Memory', noun: 'memory', format: memory, exact: exactMemory, base: 2,
  column: {unit: 'Mi', format: (n) => digits[0].format(n / Mi)},
};
export const RESOURCES = [CPU, MEMORY];

/** Reads a quantity as snug writes it. @param {string} quantity @returns {number} bytes */
export function bytesOf(quantity) {
  const [, amount, prefix, binary] = /^(\d+)(?:([KMGTP])(i)?)?$/.exec(quantity) ?? [];
  return Number(amount ?? 0) * (binary ? 1024 : 1000) ** ' KMGTP'.indexOf(prefix ?? ' ');
}

/** @param {string} quantity  as snug writes it */
export const millicoresOf = (quantity) => parseFloat(quantity) * (quantity.endsWith('m') ? 1 : 1000);

// Every time is in UTC, as in the reasons that come with the advice.

/** @param {string | number} time */
export const day = (time) => new Date(time).toLocaleDateString('en', {
  month: 'short', day: 'numeric', year: Date.now() - Number(new Date(time)) > 330 * DAY ? 'numeric' : undefined, timeZone: 'UTC',
});

/** @param {string | number} time */
export const moment = (time) => `${day(time)} ${new Date(time).toISOString().slice(11, 16)} UTC`;

/** How long ago, such as "36 hours". @param {string} time */
export function age(time) {
  const past = Date.now() - Date.parse(time);
  if (past < HOUR) return count(Math.floor(past / 60_000), 'minute');
  return past < 2 * DAY ? count(Math.floor(past / HOUR), 'hour') : count(Math.floor(past / DAY), 'day');
}

/** In short, such as "4d". @param {number} length  in milliseconds */
export const span = (length) =>
  (length < HOUR ? `${Math.round(length / 60_000)}m` : length < DAY ? `${Math.floor(length / HOUR)}h` : `${Math.floor(length / DAY)}d`);

/** @param {string} time */
export const ago = (time) => (Date.now() - Date.parse(time) < 60_000 ? 'just now' : `${age(time)} ago`);

/** @param {{cause: string, limit?: string}} kill */
export function killCause(kill) {
  if (kill.cause === 'node') return 'the node ran out of memory';
  if (kill.cause === 'eviction') return 'evicted for memory';
  return kill.limit ? `killed at its limit of ${exactMemory(bytesOf(kill.limit))}` : 'killed at its limit';
}

/** A message as a sentence of its own. A full stop after a command would be read as part of it. @param {string} text */
export const sentence = (text) => (/[.`]$/.test(text) ? text : `${text}.`);
