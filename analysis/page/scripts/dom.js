// The page's data, and the builders of its elements. Text enters the page only as text nodes.

const data = JSON.parse(document.getElementById("data").textContent);

const distinct = (values) => [...new Set(values)];
const known = (value) => typeof value === "number";
const byName = new Intl.Collator("en", { numeric: true }).compare;

// Children may be nested arrays, and those that are false, null or empty are left out.
const nodes = (...children) => children.flat(Infinity).filter((child) => child || child === 0);

// An attribute that is a function is a listener.
function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else if (value !== undefined) node.setAttribute(name, value);
  }
  for (const child of nodes(children)) node.append(child);
  return node;
}
const html = (tag, attributes = {}, ...children) =>
  fill(document.createElement(tag), attributes, children);

function refill(node, ...children) {
  node.replaceChildren();
  return fill(node, {}, children);
}

const caption = (...content) =>
  nodes(content).length > 0 && html("p", { class: "caption" }, content);
const badge = (tone, text) => html("span", { class: `badge ${tone}` }, text);
const button = (text, click, attributes = {}) =>
  html("button", { type: "button", click, ...attributes }, text);
const folded = (title, ...content) => html("details", {}, html("summary", {}, title), content);

const card = (title, control, ...content) =>
  html(
    "section",
    { class: "card", "aria-label": title },
    html("div", { class: "heading" }, html("h3", {}, title), control),
    content,
  );

// Whether a key was pressed for the page, and not for a field or the browser.
const isShortcut = (event) =>
  !event.ctrlKey && !event.metaKey && !event.altKey && !event.target.matches("input, select");
