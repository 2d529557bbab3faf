// Shows the page that the address names.

import {forget, recall} from './api.js';
import {fill, h} from './dom.js';
import {nodeMap} from './nodemap.js';
import {overview} from './overview.js';
import {failure, loading, notice} from './parts.js';
import {current} from './route.js';
import {workload} from './workload.js';
import {workloadMap} from './workloadmap.js';

/** @type {Record<string, (params: URLSearchParams) => Promise<import('./dom.js').Child>>} */
const PAGES = {'/': overview, '/workloads': workloadMap, '/workload': workload, '/nodes': nodeMap};

/** @param {string} selector @returns {any} */
const find = (selector) => document.querySelector(selector);
const main = find('main');
let latest = 0;

async function show() {
  const turn = ++latest;
  const {path, params} = current();
  for (const a of document.querySelectorAll('nav a')) {
    a.ariaCurrent = a.getAttribute('href') === `#${path === '/workload' ? '/workloads' : path}` ? 'page' : null;
  }
  fill(main, loading('Reading the cluster…'));
  let content;
  try {
    const session = await recall('session');
    fill(find('#cluster'), session.cluster, session.namespace && ` / ${session.namespace}`);
    content = Object.hasOwn(PAGES, path) ? await PAGES[path](params)
      : notice('error', 'There is no such page.', h('a', {href: '#/'}, 'Go to the overview.'));
  } catch (error) {
    content = failure(/** @type {Error} */ (error));
  }
  if (turn !== latest) return; // The user has gone on to another page.
  fill(main, content);
  document.title = `${find('h1')?.textContent ?? 'Problem'} · snug`;
}

addEventListener('hashchange', async () => {
  await show();
  main.focus({preventScroll: true});
  scrollTo(0, 0);
});
find('#skip').addEventListener('click', () => main.focus());
find('#refresh').addEventListener('click', () => {
  forget();
  show();
});

const theme = find('#theme');
theme.value = document.documentElement.style.colorScheme = localStorage.getItem('theme') ?? '';
theme.addEventListener('change', () => {
  document.documentElement.style.colorScheme = theme.value;
  localStorage.setItem('theme', theme.value);
});

show();
