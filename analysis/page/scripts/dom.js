// The page's data, and the builders of its elements. Text enters the page only as text nodes.

const data = JSON.parse(document.getElementById("data").textContent);

const distinct = (values) => [...new Set(values)];
const known = (value) => typeof value === "number";
const byName = new Intl.Collator("en", { numeric: true }).compare;

// Children may be nested arrays, and those that are false, null or empty are left out.
const nodes = (...children) => children.flat(Infinity).filter((child) => child || child === 0);

// A control such as U+202E in a name would reverse the words after it, so it is spelt out. A text
// that has a block to itself can reach no other, and comes as a text node that stays as it is.
const DIRECTION_CONTROL = /[\u202a-\u202e\u2066-\u2069]/g;
const spelt = (text) =>
  text.replace(DIRECTION_CONTROL, (control) => `\\u${control.charCodeAt(0).toString(16)}`);

// An attribute that is a function is a listener, and a flag such as `open` is true or false.
function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else if (typeof value === "boolean" && !name.startsWith("aria-")) node[name] = value;
    else if (value !== undefined) node.setAttribute(name, value);
  }
  for (const child of nodes(children)) node.append(typeof child === "string" ? spelt(child) : child);
  return node;
}

// `selector` is a tag and its classes, as in "div.card.blind". Any attributes come first.
function html(selector, ...content) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  node.classList.add(...nodes(classes));
  const attributes = content[0]?.constructor === Object ? content.shift() : {};
  return fill(node, attributes, content);
}

function refill(node, ...children) {
  node.replaceChildren();
  return fill(node, {}, children);
}

const caption = (...content) => nodes(content).length > 0 && html("p.caption", content);
const controls = (...content) => html("div.controls", content);
const heading = (title, ...content) => html("div.heading", title, controls(content));
const fault = (text) => html("p.fault", text);
const badge = (tone, text) => html(`span.badge.${tone}`, text);
const button = (text, click, attributes = {}) =>
  html("button", { type: "button", click, ...attributes }, text);
const folded = (title, ...content) => html("details", html("summary", title), content);

const card = (title, buttons, ...content) =>
  html("section.card", { "aria-label": title }, heading(html("h3", title), buttons), content);

// Whether a key was pressed for the page, and not for a field or the browser.
const isShortcut = (event) =>
  !event.ctrlKey && !event.metaKey && !event.altKey && !event.target.matches("input, select");
