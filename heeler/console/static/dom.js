// Elements are built from values and never from markup, so text stays text.

const HANDLERS = ["onclick", "oninput", "onsubmit", "onkeydown", "onclose"];
const DRAWN = ["svg", "path"];

/** `h("td.number", {title}, ...children)`. Attributes are optional, and a child that is false or null is left out. */
export function h(spec, ...rest) {
  const [tag, ...classes] = spec.split(".");
  const element = DRAWN.includes(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag || "div");
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (value === false || value == null) continue;
    if (HANDLERS.includes(name)) element[name] = value;
    else if (name === "style") Object.assign(element.style, value);
    else element.setAttribute(name, value === true ? "" : value);
  }
  if (classes.length) element.classList.add(...classes);
  element.append(...shown(rest));
  return element;
}

/** Make `parent` hold these children, changing only what differs, so that focus, scroll and selection last. */
export function patch(parent, children) {
  const wanted = shown([children]);
  const keys = new Set(wanted.map(keyOf));
  const keyed = new Map();
  for (const old of [...parent.childNodes].filter(keyOf)) {
    if (keys.has(keyOf(old))) keyed.set(keyOf(old), old);
    else old.remove();
  }
  let at = parent.firstChild;
  for (const fresh of wanted) {
    const alike = at && !keyOf(at) && at.nodeName === fresh.nodeName ? at : null;
    const old = keyOf(fresh) ? keyed.get(keyOf(fresh)) : alike;
    if (old && old === at) at = at.nextSibling;
    else parent.insertBefore(old ?? fresh, at);
    if (old) update(old, fresh);
  }
  while (at) {
    const spare = at;
    at = at.nextSibling;
    spare.remove();
  }
}

function update(old, fresh) {
  if (old.nodeType === Node.TEXT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  const isNewValue = old.getAttribute("value") !== fresh.getAttribute("value"); // else what was typed stays
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name) && name !== "open") old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) === value) continue;
    if (name === "style") old.style.cssText = value;
    else old.setAttribute(name, value);
  }
  for (const name of HANDLERS) old[name] = fresh[name];
  patch(old, [...fresh.childNodes]);
  if (isNewValue && fresh.matches("input[value], select[value]") && old !== document.activeElement) {
    old.value = fresh.getAttribute("value");
  }
}

function shown(children) {
  return children
    .flat(Infinity)
    .filter((child) => child !== false && child != null && child !== "")
    .map((child) => (child instanceof Node ? child : new Text(child)));
}

const keyOf = (node) => node.dataset?.key;
