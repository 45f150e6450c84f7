// Views describe the page afresh at each reading, and patch changes only what differs, so focus,
// selection and scrolling survive. A string is only ever a text node or an attribute's value.

/**
 * @typedef {{tag: string, props: Record<string, any>, children: (View | string)[]}} View
 * @typedef {ChildNode & {view?: View}} Drawn
 */

const SVG = "http://www.w3.org/2000/svg";

/**
 * Describes an element. Props are attributes, `on…` handlers, and a `key` that tells it from its siblings.
 * @param {string} selector a tag and its classes: "p.note"
 * @param {Record<string, any> | null} props
 * @param {...any} children views, text and lists of them; false, null and "" are left out
 * @returns {View}
 */
export function h(selector, props = null, ...children) {
  const [tag, ...classes] = selector.split(".");
  if (props?.class) classes.push(props.class);
  return {
    tag,
    props: { ...props, class: classes.join(" ") || null },
    children: children
      .flat(Infinity)
      .filter((child) => child !== false && child != null && child !== "")
      .map((child) => (typeof child === "object" ? child : String(child))),
  };
}

/** @param {View | string | undefined} view */
function identity(view) {
  return typeof view === "object" ? `${view.tag} ${view.props.key ?? ""}` : "";
}

/**
 * Makes an element's children match some views.
 * @param {Element} parent
 * @param {(View | string)[]} views
 */
export function patch(parent, views) {
  /** @type {Map<string, Drawn[]>} */
  const spare = new Map();
  for (const node of /** @type {Drawn[]} */ ([...parent.childNodes])) {
    const name = identity(node.view);
    if (!spare.get(name)?.push(node)) spare.set(name, [node]);
  }
  const nodes = views.map((view) => update(spare.get(identity(view))?.shift() ?? create(parent, view), view));
  for (const node of [...spare.values()].flat()) node.remove();

  // To move a node is to take its focus away, so the others move around the one that has it.
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next || node.contains(document.activeElement)) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/**
 * @param {Element} parent
 * @param {View | string} view
 */
function create(parent, view) {
  if (typeof view === "string") return document.createTextNode("");
  return view.tag === "svg" || parent.namespaceURI === SVG ? document.createElementNS(SVG, view.tag) : document.createElement(view.tag);
}

/**
 * @param {Drawn} node
 * @param {View | string} view
 */
function update(node, view) {
  if (typeof view === "string") {
    if (node.nodeValue !== view) node.nodeValue = view;
    return node;
  }
  const element = /** @type {Element} */ (node);
  const before = node.view?.props ?? {};
  for (const name of Object.keys({ ...before, ...view.props })) {
    const value = view.props[name];
    if (name === "key" || value === before[name]) continue;
    if (name.startsWith("on") || name === "value") Reflect.set(element, name, value ?? null);
    else if (value == null || value === false) element.removeAttribute(name);
    else element.setAttribute(name, value === true ? "" : value);
  }
  node.view = view;
  patch(element, view.children);
  return node;
}

/**
 * A button that keeps its place in the tab order, and so its focus, while it cannot be used.
 * @param {string} label
 * @param {() => void} action
 * @param {{off?: boolean} & Record<string, any>} [options]
 */
export function button(label, action, { off = false, ...props } = {}) {
  return h("button", { type: "button", key: props.id ?? label, "aria-disabled": off && "true", onclick: off ? null : action, ...props }, label);
}

/**
 * A list of names and values. Rows that are false are left out.
 * @param {(false | "" | 0 | null | undefined | [string, any])[]} rows
 */
export function facts(rows) {
  return h("dl.facts", null, rows.map((row) => row ? h("div", { key: row[0] }, h("dt", null, row[0]), h("dd", null, row[1])) : null));
}

/**
 * One large figure.
 * @param {string} label
 * @param {any} value
 * @param {any} note
 * @param {string} [tone]
 */
export function tile(label, value, note, tone) {
  return h("div.tile", { class: tone }, h("dt", null, label), h("dd.figure", null, value), h("dd.note", null, note));
}
