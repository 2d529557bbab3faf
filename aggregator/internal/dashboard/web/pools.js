// A DaemonSet's advice for each node pool.

import {h} from './dom.js';
import {RESOURCES} from './format.js';
import {card, prose} from './parts.js';

/** @typedef {{pool: string, container: string, requests: import('./rows.js').Amount, limits: import('./rows.js').Amount}} PoolSize */

/** @param {{sizes: PoolSize[], remark: string} | undefined} pools */
export const poolCard = (pools) => pools && card('Node pools', null, h('p.none', {}, prose(pools.remark)),
  h('table.pools', {},
    h('thead', {}, h('tr', {}, ['Pool', 'Container', 'CPU', 'Memory', 'CPU limit', 'Memory limit'].map((title) => h('th', {scope: 'col'}, title)))),
    h('tbody', {}, pools.sizes.map(({pool, container, requests, limits}) => h('tr', {}, h('th', {scope: 'row'}, pool), h('td', {}, container),
      [requests, limits].map((amount) => RESOURCES.map(({key, exact}) => h('td', {}, amount[key] ? exact(amount[key]) : 'none'))))))));
