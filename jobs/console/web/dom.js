// Pages describe themselves with `h`, and `render` brings the document in line. Elements that stay
// are kept, so a refresh disturbs neither focus nor a selection. A string is always a text node.

const PROPERTIES = ["value", "checked"];
const SVG_TAGS = ["svg", "path"];
const described = new WeakMap();

/**
 * `h("a.button", { href }, "text")`. Among the optional attributes, `key` identifies an element
 * among its siblings, and `draw` is handed the element and looks after its content.
 */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const hasAttributes = rest[0]?.constructor === Object && !("tag" in rest[0]);
  const attributes = hasAttributes ? { ...rest.shift() } : {};
  attributes.class = [...classes, attributes.class].filter(Boolean).join(" ") || null;
  return { tag, attributes, children: rest };
}

/** Whether there is nothing to show. An absent child keeps its place, as empty text. */
const isAbsent = (value) => value === null || value === undefined || value === false;

function create(tag) {
  if (SVG_TAGS.includes(tag)) return document.createElementNS("http://www.w3.org/2000/svg", tag);
  return tag ? document.createElement(tag) : new Text();
}

export function render(parent, children) {
  const keyOf = (child, index) => `${child?.tag} ${child?.attributes?.key ?? `#${index}`}`;
  const wanted = [children].flat(Infinity);
  const keys = new Set(wanted.map(keyOf));
  const kept = new Map();
  [...parent.childNodes].forEach((node, index) => {
    const key = keyOf(described.get(node), index);
    if (keys.has(key) && !kept.has(key)) kept.set(key, node);
    else node.remove();
  });
  let next = parent.firstChild;
  wanted.forEach((child, index) => {
    const key = keyOf(child, index);
    const node = kept.get(key) ?? create(child?.tag);
    kept.delete(key);
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
    if (child?.tag) return update(node, child);
    const text = isAbsent(child) ? "" : String(child);
    if (node.data !== text) node.data = text;
  });
}

function update(element, description) {
  const before = described.get(element)?.attributes ?? {};
  const { attributes, children } = description;
  described.set(element, description);
  for (const name of Object.keys({ ...before, ...attributes })) {
    const value = attributes[name];
    if (value === before[name] || ["key", "draw", ...PROPERTIES].includes(name)) continue;
    if (name.startsWith("on")) element[name] = value ?? null;
    else if (name === "style") Object.assign(element.style, value);
    else if (isAbsent(value)) element.removeAttribute(name);
    else element.setAttribute(name, value === true && !name.startsWith("aria-") ? "" : value);
  }
  if (attributes.draw) attributes.draw(element);
  else render(element, children);
  for (const name of PROPERTIES) {
    if (name in attributes && element[name] !== attributes[name]) element[name] = attributes[name];
  }
}
