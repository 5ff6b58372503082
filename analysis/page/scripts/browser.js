// The case browser. Only one page of the list and one case are in the document at a time.

const PAGE = 12;
const MOST_OPTIONS = 300;
const KINDS = {
  "": "All",
  wrong: "Wrong",
  inconsistent: "Inconsistent",
  failed: "Unjudged",
  proxy: "Settled by a proxy",
};

const narrow = (change) =>
  changeAddress({ view: "cases", ...withDependents(address, change), case: "", result: "" });
const facetTitle = (name) =>
  /^(by|meta)\./.test(name) ? name.replace(/^\w+\./, "") : name.replaceAll("_", " ");

// A kind that no result has gets no button: without labels, nothing is known to be wrong.
const allKinds = countsOf("kind", {});
const hasLabels = (data.tally ?? data.cases).some((item) => item.answers.some((one) => one.label));
const isOffered = (kind) => allKinds.has(kind) || (kind === "wrong" && hasLabels);

function kindButtons(filter) {
  const counts = countsOf("kind", filter);
  return Object.keys(KINDS)
    .filter(isOffered)
    .map((kind) => {
      const text = [`${KINDS[kind]} `, html("small", count(counts.get(kind) ?? 0))];
      const attributes = { id: `kind-${kind}`, "aria-pressed": kind === (filter.kind ?? "") };
      return button(text, () => narrow({ kind }), attributes);
    });
}

function addressMenu(name, label, options, chosen = "") {
  const change = () => narrow({ [name]: select.value });
  const select = html(
    chosen ? "select.chosen" : "select",
    { id: `menu-${name}`, "aria-label": label, change },
    options.map(([value, text]) => html("option", { value }, text)),
  );
  select.value = chosen;
  return select;
}

// The facets that can tell any two cases apart, or their answers on criteria.
const hasValues = (name, filter) => countsOf(name, filter).size > 2;
const tellsApart = (name) =>
  hasValues(name, {}) ||
  (["verdict", "label"].includes(name) && hasValues(name, { criterion: ANY_CRITERION }));
const menuFacets = [...FACETS.keys()].filter(
  (name) => name === "outcome" || (isWorthAMenu(name) && tellsApart(name)),
);

function facetMenu(name, filter) {
  const chosen = filter[name];
  if (name === "kind" || !(chosen || menuFacets.includes(name))) return null;
  const counts = countsOf(name, filter);
  counts.delete("");
  if (chosen === ANY) counts.set(ANY, countsOf("kind", filter).get(filter.kind ?? "") ?? 0);
  const commonest = [...counts.keys()].sort((a, b) => counts.get(b) - counts.get(a));
  const values = distinct(nodes(chosen, commonest.slice(0, MOST_OPTIONS))).sort(byName);
  if (!values.length) return null;
  // A count among the page's cases would mislead beside counts among all results.
  const counted = !isTallied(filter) || TALLIED.has(name);
  const wording = (value) =>
    name === "criterion" && value === ANY_CRITERION
      ? "Each criterion"
      : `${value}${counted ? ` (${count(counts.get(value) ?? 0)})` : ""}`;
  const options = [["", `Any ${facetTitle(name)}`], ...values.map((one) => [one, wording(one)])];
  const menu = addressMenu(name, facetTitle(name), options, chosen);
  return html("label", chosen && html("small", capital(facetTitle(name))), menu);
}

function sortMenu(filter, matches) {
  const orders = [...ORDERS].filter(
    ([key, [, read]]) => key === filter.sort || matches.some((one) => (read(one) ?? null) !== null),
  );
  const options = [["", "In the file's order"], ...orders.map(([key, [name]]) => [key, name])];
  return addressMenu("sort", "Order", options, ORDERS.has(filter.sort) ? filter.sort : "");
}

// These fields are made once, so that they keep the caret while the rest is drawn again.
function addressField(name, label, attributes) {
  const input = (event) => narrow({ [name]: event.target.value });
  return html("input", { name, placeholder: label, "aria-label": label, input, ...attributes });
}
const searchField = addressField("search", "Search words or an id", { type: "search" });
const scoreFields = [
  addressField("min", "Score from", { type: "number", step: "any" }),
  addressField("max", "Score to", { type: "number", step: "any" }),
];
const hasScores = data.cases.some((item) => item.answers.some((answer) => known(answer.score)));

// The list names only what the cases differ in.
const varies = (read) => data.cases.some((item) => read(item) !== read(data.cases[0]));
const runFields = ["judge", "strategy", "suite", "setup"].filter((field) =>
  varies((item) => item[field]),
);
const modelsVary = varies((item) => item.models?.length <= 2 && item.models.toSorted().join());

function listEntry({ item, answer }, open) {
  const place = { view: "cases", case: item.id, result: item.place };
  function click(event) {
    if (event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    changeAddress(place);
    revealCase();
  }
  const run = nameBy(runFields, item);
  const models = modelsVary && item.models?.join(", ");
  const about = dotted(item.id, withAuthor(item, verdictOf(answer)), groupOf(item), models, run);
  return html(
    "a",
    { href: addressOf({ ...address, ...place }), click, "aria-current": item === open },
    html("span.gist", gistOf(item)),
    html("small", html("span", about), badges(answer)),
  );
}

function position(filter, matches, start) {
  if (!matches.length && !isSample) return "No case matches";
  const end = Math.min(start + PAGE, matches.length);
  const here = end ? `${count(start + 1)}–${count(end)} of ${count(matches.length)}` : "None";
  const criteria = matches.reduce((sum, { answers }) => sum + answers.length, 0);
  if (!isSample) return criteria > matches.length ? `${here} (${count(criteria)} criteria)` : here;
  const all = isTallied(filter) && countsOf("kind", filter).get(filter.kind ?? "");
  return `${here} in this page${all > matches.length ? `, of ${count(all)} in all` : ""}`;
}

function sampleNote(filter) {
  if (!isSample) return null;
  return caption(
    `This page holds ${count(data.cases.length)} of the ${count(data.seen)} results, as its limit is `,
    `${data.megabytes} MB: a random sample of each kind, in which rare kinds and labelled cases `,
    "are kept. ",
    isTallied(filter)
      ? "The counts cover every result."
      : "With this filter, the counts cover only the cases in the page.",
  );
}

const browser = {
  note: html("div"),
  kinds: controls(),
  menus: controls(),
  list: html("div.list"),
  pager: html("div.pager"),
  detail: html("article", { tabindex: -1 }),
  matches: [],
  at: 0,
  drawnFor: null,
};

function browserCard() {
  const fields = controls(searchField, hasScores && scoreFields);
  const side = html("div.side", browser.list, browser.pager);
  return html(
    "div.card",
    browser.note,
    html("div.filters", browser.kinds, fields, browser.menus),
    html("div.browser", side, browser.detail),
  );
}

function showFilters(filter) {
  browser.matches = matchesOf(filter);
  const cleared = Object.fromEntries(FILTERS.map((name) => [name, ""]));
  refill(browser.note, sampleNote(filter));
  refill(browser.kinds, kindButtons(filter));
  refill(
    browser.menus,
    [...FACETS.keys()].map((name) => facetMenu(name, filter)),
    sortMenu(filter, browser.matches),
    activeIn(filter).length > 0 &&
      button("Clear filters", () => narrow(cleared), { class: "quiet" }),
  );
  for (const field of [searchField, ...scoreFields]) {
    const value = filter[field.name] ?? "";
    if (field.value !== value) field.value = value;
  }
}

// The place tells apart the results of one case. The id alone still finds it in a newer page.
function placeOfCase({ case: id = "", result }) {
  const same = ({ item }) => item.id === id;
  const exact = browser.matches.findIndex((one) => same(one) && String(one.item.place) === result);
  if (exact >= 0) return exact;
  return id ? browser.matches.findIndex(same) : 0;
}

function openCase(at) {
  const item = browser.matches[at]?.item;
  if (item) changeAddress({ view: "cases", case: item.id, result: item.place });
}

function showCases(state) {
  const wanted = JSON.stringify([...FILTERS, "sort"].map((name) => state[name]));
  if (wanted !== browser.drawnFor) showFilters(state);
  browser.drawnFor = wanted;
  const { matches } = browser;
  browser.at = placeOfCase(state);
  const start = Math.max(browser.at, 0) - (Math.max(browser.at, 0) % PAGE);
  const open = matches[browser.at]?.item;
  const turn = (text, to) =>
    button(text, () => openCase(to), { id: text.toLowerCase(), disabled: !matches[to] });
  refill(
    browser.list,
    matches.slice(start, start + PAGE).map((match) => listEntry(match, open)),
  );
  refill(
    browser.pager,
    turn("Previous", start - PAGE),
    html("span", { role: "status" }, position(state, matches, start)),
    turn("Next", start + PAGE),
  );
  const toList = () => browser.list.querySelector("[aria-current=true]").focus();
  refill(
    browser.detail,
    open && [
      button("↑ Back to the list", toList, { class: "quiet to-list" }),
      caseView(open, state),
    ],
    !open && state.case && fault(`Case ${state.case} is not among these.`),
  );
}

// On a phone the case stands under the list, where a tap would seem to do nothing.
function revealCase() {
  const beside = browser.detail.offsetTop === browser.list.offsetTop;
  const entry = browser.list.querySelector("[aria-current=true]");
  (beside && entry ? entry : browser.detail).focus({ preventScroll: true });
  const { top } = browser.detail.getBoundingClientRect();
  if (!beside || top < 0 || top > innerHeight / 2) browser.detail.scrollIntoView();
}

function browserKey(event) {
  const inList = browser.list.contains(event.target);
  const step = { j: 1, k: -1, ArrowDown: inList && 1, ArrowUp: inList && -1 }[event.key];
  if (step) {
    openCase(browser.at + step);
    revealCase();
  } else if (event.key === "/") searchField.focus();
  else return;
  event.preventDefault();
}
