// Views, and drawing them. Strings only ever become text nodes and attribute values, so nothing can become markup.
// Drawing changes what differs and no more, so a live update leaves focus, scrolling and typed text alone.

const SVG_TAGS = new Set(["svg", "path"]);
/** These would reorder the text around them, and so could disguise what a person is asked to approve. */
const REORDERING = /[\u202a-\u202e\u2066-\u2069]/g;

/** Only `h` can mark a view, so a user's JSON that is shaped like one is never drawn as one. */
const IS_VIEW = Symbol("view");

/** @type {WeakMap<Node, View | string>} */
const drawn = new WeakMap();

/**
 * `selector` is a tag and its classes, as in `span.badge`. A prop is an attribute, apart from `key`, handlers (`on…`),
 * `style` (an object), and properties (`.value`).
 * @param {string} selector
 * @param {Record<string, any> | null} [props]
 * @param {Child[]} children
 * @returns {View}
 */
export function h(selector, props, ...children) {
  const [tag, ...classes] = selector.split(".");
  const className = [...classes, props?.class].filter(Boolean).join(" ") || null;
  const view = { [IS_VIEW]: true, tag, props: { ...props, class: className }, children: flatten(children) };
  return view;
}

/** @param {Child} child @returns {(View | string)[]} */
function flatten(child) {
  if (Array.isArray(child)) return child.flatMap(flatten);
  // What is absent keeps its place, so that its siblings are not taken for one another when it comes.
  if (child === null || child === undefined || child === false) return [""];
  if (typeof child !== "object") return [String(child)];
  return [IS_VIEW in child ? child : JSON.stringify(child)];
}

/** @param {Element} parent @param {Child} content */
export function draw(parent, content) {
  drawChildren(parent, flatten(content));
}

/** @param {View | string | undefined} view @param {number} place */
function identity(view, place) {
  return typeof view === "object" ? `${view.tag} ${view.props.key ?? `@${place}`}` : `@${place}`;
}

/** @param {Element} parent @param {(View | string)[]} views */
function drawChildren(parent, views) {
  const present = [...parent.childNodes];
  const reusable = new Map(present.map((node, place) => [identity(drawn.get(node), place), node]));
  const nodes = views.map((view, place) => {
    const node = reusable.get(identity(view, place)) ?? create(view);
    reusable.delete(identity(view, place));
    update(node, view);
    return node;
  });
  const kept = new Set(nodes);
  present.filter((node) => !kept.has(node)).forEach((node) => node.remove());
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/** @param {View | string} view @returns {ChildNode} */
function create(view) {
  if (typeof view === "string") return document.createTextNode("");
  return SVG_TAGS.has(view.tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", view.tag)
    : document.createElement(view.tag);
}

/** @param {ChildNode} node @param {View | string} view */
function update(node, view) {
  const before = drawn.get(node);
  if (before === view) return;
  drawn.set(node, view);
  if (typeof view === "string") {
    node.textContent = view.replace(REORDERING, (mark) => `\\u${mark.charCodeAt(0).toString(16)}`);
    return;
  }
  const [element, old] = [/** @type {HTMLElement} */ (node), typeof before === "object" ? before.props : {}];
  drawChildren(element, view.children);
  for (const name of Object.keys({ ...old, ...view.props })) {
    const value = view.props[name];
    if (name.startsWith(".")) Reflect.set(element, name.slice(1), value);
    else if (value === old[name] || name === "key") continue;
    else if (name.startsWith("on")) Reflect.set(element, name, value);
    else if (name === "style") Object.assign(element.style, value);
    else if (value === null || value === undefined || value === false) element.removeAttribute(name);
    else element.setAttribute(name, value === true ? "" : value);
  }
}

/** Adds an element at the end of the page, to draw in. @template {keyof HTMLElementTagNameMap} Tag @param {Tag} tag */
export function layer(tag) {
  return document.body.appendChild(document.createElement(tag));
}
