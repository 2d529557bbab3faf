// Builds elements. A string always becomes text, so nothing from the cluster is ever markup.

/** @typedef {Node | string | number | false | null | undefined | unknown[]} Child */
/** @typedef {Record<string, any>} Attributes  `onevent` adds a listener, and `style` takes an object. */

/**
 * @param {string} tag  with any classes, as in "div.card.wide"
 * @param {Attributes} [attributes]
 * @param {...Child} children
 * @returns {any}
 */
export function h(tag, attributes, ...children) {
  return build('http://www.w3.org/1999/xhtml', tag, attributes, children);
}

/** @type {typeof h} */
export function svg(tag, attributes, ...children) {
  return build('http://www.w3.org/2000/svg', tag, attributes, children);
}

/** @param {string} namespace @param {string} tag @param {Attributes | undefined} attributes @param {Child[]} children */
function build(namespace, tag, attributes, children) {
  const [name, ...classes] = tag.split('.');
  const element = /** @type {HTMLElement} */ (document.createElementNS(namespace, name));
  if (classes.length) element.classList.add(...classes);
  for (const [key, value] of Object.entries(attributes ?? {})) {
    if (key.startsWith('on')) element.addEventListener(key.slice(2), value);
    else if (key === 'style') Object.assign(element.style, value);
    else if (value !== false && value != null) element.setAttribute(key, value === true ? '' : value);
  }
  return fill(element, children);
}

/**
 * Replaces an element's children.
 * @template {Element} T @param {T} element @param {...Child} children @returns {T}
 */
export function fill(element, ...children) {
  const present = /** @type {any[]} */ (children).flat(Infinity).filter((child) => child || child === 0);
  element.replaceChildren(...present);
  return element;
}
