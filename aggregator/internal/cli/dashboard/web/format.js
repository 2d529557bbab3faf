// Numbers and times as people read them.

const Mi = 2 ** 20;
export const Gi = 2 ** 30;
export const HOUR = 3_600_000;
export const DAY = 24 * HOUR;

const digits = [0, 1, 2].map((maximumFractionDigits) => new Intl.NumberFormat('en', {maximumFractionDigits}));

/** About three significant digits. @param {number} n */
export const number = (n) => digits[Math.abs(n) < 10 ? 2 : Math.abs(n) < 100 ? 1 : 0].format(n);

/** @param {number} share */
export const percent = (share) => `${Math.round(share * 100)}%`;

/** @param {number} n @param {string} noun */
export const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? '' : 's'}`;

/** @param {number} millicores */
function cpu(millicores) {
  if (millicores === 0) return '0';
  return Math.abs(millicores) < 1000 ? `${Math.round(millicores)}m` : count(millicores / 1000, 'core');
}

/** @param {number} bytes */
function memory(bytes) {
  if (bytes === 0) return '0';
  if (Math.abs(bytes) < Gi) return `${Math.round(bytes / Mi)}Mi`;
  return Math.abs(bytes) < 1024 * Gi ? `${number(bytes / Gi)}Gi` : `${number(bytes / 1024 / Gi)}Ti`;
}

const fixed = new Intl.NumberFormat('en', {minimumFractionDigits: 2, maximumFractionDigits: 2});

/**
 * @typedef {object} Resource
 * @property {'cpu' | 'memory'} key
 * @property {string} label
 * @property {(n: number) => string} format
 * @property {{unit: string, format: (n: number) => string}} column  one unit for all, so that digits line up
 * @property {number} base  of round numbers
 */

/** @type {Resource} */
export const CPU = {key: 'cpu', label: 'CPU', format: cpu, column: {unit: 'cores', format: (n) => fixed.format(n / 1000)}, base: 10};
/** @type {Resource} */
export const MEMORY = {key: 'memory', label: 'Memory', format: memory, column: {unit: 'Gi', format: (n) => fixed.format(n / Gi)}, base: 2};
export const RESOURCES = [CPU, MEMORY];

/** @param {string | number} time */
export const day = (time) => new Date(time).toLocaleDateString('en', {month: 'short', day: 'numeric'});

/** @param {string | number} time */
export const moment = (time) => `${day(time)}, ${new Date(time).toLocaleTimeString('en-GB', {timeStyle: 'short'})}`;

/** @param {string} time */
export function ago(time) {
  const past = Date.now() - Date.parse(time);
  if (past < 60_000) return 'just now';
  if (past < HOUR) return `${count(Math.floor(past / 60_000), 'minute')} ago`;
  return `${past < 2 * DAY ? count(Math.floor(past / HOUR), 'hour') : count(Math.floor(past / DAY), 'day')} ago`;
}

/** @param {{cause: string, limit?: string}} kill */
export function killCause(kill) {
  if (kill.cause === 'node') return 'the node ran out of memory';
  if (kill.cause === 'eviction') return 'evicted for memory';
  return kill.limit ? `killed at its limit of ${kill.limit}` : 'killed at its limit';
}
