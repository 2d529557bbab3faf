// All that a page shows is in its address, so a link shows someone else the same.

/** @typedef {{group: string, kind: string, namespace: string, name: string}} Ref */

/** @param {string} hash @returns {{path: string, params: URLSearchParams}} */
function parse(hash) {
  const [path, query] = hash.slice(1).split('?');
  return {path: path || '/', params: new URLSearchParams(query)};
}

export const current = () => parse(location.hash);

/** Each page's parameters when it was last left. @type {Map<string, URLSearchParams>} */
const left = new Map();

/** @param {string} hash */
export function leave(hash) {
  const {path, params} = parse(hash);
  for (const name of ['cpu-price', 'memory-price']) params.delete(name); // They belong to the tab, and may change meanwhile.
  left.set(path, params);
}

/** A link to a page as it was left. @param {string} path @param {Record<string, string>} [changes] */
export const back = (path, changes) => link(path, {...Object.fromEntries(left.get(path) ?? []), ...changes});

/** @param {string} path @param {Record<string, string>} params  Empty ones are left out. */
export function link(path, params) {
  const query = new URLSearchParams(Object.entries(params).filter(([, value]) => value)).toString();
  return `#${path}${query && '?'}${query}`;
}

/** @param {Ref} ref */
export const keyOf = ({namespace, group, kind, name}) => `${namespace}/${group}/${kind}/${name}`;

/** @param {Ref} ref */
export const workloadLink = ({namespace, name, kind, group}) => link('/workload', {namespace, name, kind, group});

/** A link to this page with some parameters changed. @param {Record<string, string>} changes */
export function here(changes) {
  const {path, params} = current();
  return link(path, {...Object.fromEntries(params), ...changes});
}

/**
 * The attributes of a link to this page with some parameters changed. The others are as when it is used, not as when it was drawn.
 * @param {Record<string, string>} changes
 */
export function linkHere(changes) {
  const renew = (/** @type {any} */ event) => event.currentTarget.href = here(changes);
  return {href: here(changes), onpointerdown: renew, onclick: renew};
}

/** Records a change of this page in its address, without drawing it again. @param {Record<string, string>} changes */
export const note = (changes) => history.replaceState(history.state, '', here(changes));
