// The dialog that shows a change, and asks before making it.

import {call} from './api.js';
import {fill, h} from './dom.js';
import {failure, loading, notice, quote} from './parts.js';

/**
 * @param {import('./route.js').Ref} workload @param {boolean} undo
 * @param {(message: string) => void} changed  is called once the change is made
 */
export function review({group, kind, namespace, name}, undo, changed) {
  const result = h('div.stack', {'aria-live': 'polite'});
  const pools = h('datalist', {id: 'pools'});
  const pool = h('input', {id: 'pool', list: 'pools', placeholder: 'label=value', autocomplete: 'off', spellcheck: 'false', oninput: () => preview(300)});
  const force = h('input', {id: 'force', type: 'checkbox', onchange: () => preview()});
  const forceLabel = h('label.force', {hidden: true}, force, 'I understand. Go ahead anyway.');
  const confirm = h('button.primary', {id: 'confirm', onclick: commit}, undo ? 'Undo' : 'Apply');
  const dialog = h('dialog', {'aria-labelledby': 'dialog-title', onclose: () => dialog.remove()}, h('div.stack', {},
    h('h2', {id: 'dialog-title'}, `${undo ? 'Undo the last change of' : 'Apply the advice to'} ${namespace}/${name}?`),
    result, forceLabel,
    !undo && h('label.pool', {}, h('span', {}, 'Also move the pods to a node pool ', h('small', {}, '(optional)')), pool, pools),
    h('div.actions', {}, h('small', {}, 'This changes the pod template, so the pods are replaced.'),
      h('button', {autofocus: true, onclick: () => dialog.close()}, 'Cancel'), confirm)));

  let [latest, id] = [0, ''];

  // Nothing can be confirmed between a change of the options and the diff that follows from it.
  async function preview(pause = 0) {
    const turn = ++latest;
    confirm.disabled = true;
    await new Promise((resolve) => setTimeout(resolve, pause));
    if (turn !== latest) return;
    const answer = await call('preview', {workload: {group, kind, namespace, name}, nodeSelector: pool.value.trim(), force: force.checked, undo})
      .catch((error) => ({error}));
    if (turn !== latest) return;
    fill(result, answer.error ? failure(answer.error) : describe(answer));
    forceLabel.hidden = !answer.forceable && !force.checked;
    id = answer.id;
    confirm.disabled = !id;
  }

  async function commit() {
    confirm.disabled = true;
    try {
      await call('apply', {id});
    } catch (error) {
      fill(result, failure(/** @type {Error} */ (error)));
      return;
    }
    dialog.close();
    changed(undo ? 'The change is undone.' : 'The advice is applied.');
  }

  fill(result, loading('Planning…'));
  document.body.append(dialog);
  dialog.showModal();
  addEventListener('hashchange', () => dialog.close(), {once: true});
  preview();
  // Without the right to list nodes there are no suggestions, but a label can still be typed.
  if (!undo) call('pools').then((labels) => fill(pools, labels.map((/** @type {string} */ value) => h('option', {value}))), () => {});
}

/** @param {{diff: Record<string, string>[], warnings?: string[], refusal?: string}} preview */
function describe({diff, warnings = [], refusal}) {
  return [
    diff.length > 0 && h('table.diff', {},
      h('thead', {}, h('tr', {}, ['Container', 'Field', 'Now', 'After'].map((title) => h('th', {scope: 'col'}, title)))),
      h('tbody', {}, diff.map(({container, field, before, after}) => h('tr', {},
        h('td', {}, container), h('td', {}, h('code', {}, field)), h('td', {}, h('del', {}, before || 'not set')), h('td', {}, h('ins', {}, after || 'not set')))))),
    !diff.length && !refusal && notice('done', 'There is nothing to change.', 'The template has these values already.'),
    warnings.map((warning) => notice('warning', 'Note:', warning)),
    refusal && notice('error', 'This change is refused.', quote(refusal)),
  ];
}
