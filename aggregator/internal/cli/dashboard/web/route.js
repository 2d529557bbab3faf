// All that a page shows is in its address, so a link shows someone else the same.

/** @typedef {{group: string, kind: string, namespace: string, name: string}} Ref */

/** @returns {{path: string, params: URLSearchParams}} */
export function current() {
  const [path, query] = location.hash.slice(1).split('?');
  return {path: path || '/', params: new URLSearchParams(query)};
}

/** @param {string} path @param {Record<string, string>} params  Empty ones are left out. */
export function link(path, params) {
  const query = new URLSearchParams(Object.entries(params).filter(([, value]) => value)).toString();
  return `#${path}${query && '?'}${query}`;
}

/** @param {Ref} ref */
export const workloadLink = ({namespace, name, kind, group}) => link('/workload', {namespace, name, kind, group});

/** A link to this page with some parameters changed. @param {Record<string, string>} changes */
export function here(changes) {
  const {path, params} = current();
  return link(path, {...Object.fromEntries(params), ...changes});
}

/** Records a change of this page in its address, without drawing it again. @param {Record<string, string>} changes */
export const note = (changes) => history.replaceState(null, '', here(changes));
