// The one modal dialog. The browser keeps focus inside it, and closes it on Escape.

import { button, h, patch } from "./dom.js";

const dialog = document.body.appendChild(document.createElement("dialog"));
dialog.setAttribute("aria-labelledby", "dialog-title");

/**
 * @param {any} title
 * @param {any} body
 * @param {any[]} buttons
 */
export function showDialog(title, body, buttons) {
  closeDialog();
  patch(dialog, [h("h2", { id: "dialog-title" }, title), h("div.body", null, body), h("div.actions", null, buttons)]);
  dialog.showModal();
}

export function closeDialog() {
  dialog.close();
  patch(dialog, []);
}

/**
 * Asks before an action. Focus starts on Cancel, so a stray Enter does nothing.
 * @param {string} question
 * @param {string} consequence
 * @param {{label: string, danger?: boolean, run: () => void}} action
 */
export function confirmFirst(question, consequence, { label, danger, run }) {
  showDialog(question, h("p", null, consequence), [
    button("Cancel", closeDialog, { id: "cancel", autofocus: true }),
    button(label, () => {
      closeDialog();
      run();
    }, { id: "confirm", class: danger ? "danger filled" : "primary" }),
  ]);
}
