// Talks to `snug ui`.

// The token leaves the address at once, so that a copied link gives nothing away.
const given = new URLSearchParams(location.search).get('token');
if (given) {
  localStorage.setItem('token', given);
  history.replaceState(history.state, '', location.pathname + location.hash);
}

export class ApiError extends Error {
  /** @param {string} state @param {string} message */
  constructor(state, message) {
    super(message);
    this.state = state;
  }
}

// An answer redraws part of a page, and a click is lost if its element is replaced while the button is down.
let clicked = Promise.resolve();
addEventListener('pointerdown', (/** @type {any} */ {button, target}) => {
  if (button !== 0 || !target.closest('a, button:enabled')) return;
  clicked = new Promise((resolve) => {
    for (const end of ['pointerup', 'pointercancel', 'contextmenu']) addEventListener(end, () => setTimeout(resolve), {once: true});
  });
});

/**
 * Posts the body if there is one, and gets otherwise.
 * @param {string} path @param {object} [body] @returns {Promise<any>}
 */
export async function call(path, body) {
  const [ok, answer] = await fetch(`api/${path}`, {
    method: body ? 'POST' : 'GET',
    headers: {Authorization: `Bearer ${localStorage.getItem('token')}`},
    body: JSON.stringify(body),
  }).then(async (response) => [response.ok, await response.json()]).catch((error) => {
    throw new ApiError('stopped', error.message);
  }).finally(() => clicked);
  if (!ok) throw new ApiError(answer.state, answer.message);
  return answer;
}

/** @type {Map<string, Promise<any>>} */
const remembered = new Map();

/** Like call, but asks only once until forget: a large cluster takes seconds to read. @param {string} path */
export function recall(path) {
  let answer = remembered.get(path);
  if (!answer) {
    answer = call(path);
    answer.catch(() => remembered.delete(path));
    remembered.set(path, answer);
  }
  return answer;
}

export const forget = () => remembered.clear();
