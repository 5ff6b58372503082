// Which cases match a filter, how many there are, and their order.
//
// A case has an answer of its own and one for each criterion. A filter looks at the first, unless
// it names a criterion or a tag. A line of `data.tally` is shaped as a case, and has a `count`.

const ANY_CRITERION = "*";
const ORIGIN = "candidate baseline judge strategy setup suite question scale source".split(" ");
const [ANY, NONE] = ["(any)", "(none)"];
const MOST_VALUES = 30;
const isSample = data.cases.length < data.seen;

const own = (object, name) => (object && Object.hasOwn(object, name) ? object[name] : undefined);

// A few cases count in a row whose fields are not their own, and take that row's: see homes.py.
if (data.moves.length) {
  const fields = Object.keys(data.moves[0].own);
  const placeOf = (item) => JSON.stringify(fields.map((field) => item[field] ?? null));
  const homes = new Map(data.moves.map((move) => [placeOf(move.own), move.home]));
  for (const item of data.cases) Object.assign(item, homes.get(placeOf(item)));
}

// An output goes by its model, and by its number if it has none.
const authorOf = ({ models = [] }, number) => models[number - 1] ?? `output ${number}`;
const outputIn = (words) => words?.match(/^output (\d+)$/)?.[1];

function outcomeFor({ models = [] }, { verdict, best }, { model }) {
  if (!model || !verdict || models.length < 2) return undefined;
  if (best && !best.some((number) => models[number - 1] === model)) return "lost";
  return verdict === "tie" ? "tied" : "won";
}

// Each facet gives the value, or the values, that a case has with one of its answers.
const FACETS = new Map([
  ["kind", (item, answer) => answer.flags],
  ...data.by.map((by) => [`by.${by}`, (item) => item.group[by]]),
  ["model", (item) => item.models ?? item.source],
  ["outcome", outcomeFor],
  ...ORIGIN.map((field) => [field, (item) => item[field] ?? NONE]),
  ["served_by", (item) => item.served_by],
  ["verdict", (item, answer) => answer.verdict],
  ["label", (item, answer) => answer.label],
  ["winner", (item, { best }) => best?.map((number) => authorOf(item, number))],
  ["winner_by_label", (item, { label }) => outputIn(label) && authorOf(item, outputIn(label))],
  ["status", (item, answer) => answer.status ?? "ok"],
]);
const TALLIED = new Set(FACETS.keys());
FACETS.set("criterion", (item, answer) => answer.criterion);
FACETS.set("tag", (item, answer) => answer.tags);

// The values of the cases' other fields. Those with a few values get a facet with a menu.
const metaValues = new Map();
for (const item of data.cases) {
  for (const name in item.meta) {
    if (!metaValues.has(name)) metaValues.set(name, new Set());
    const values = metaValues.get(name);
    if (values.size <= 10 * MOST_VALUES)
      for (const one of [item.meta[name]].flat()) values.add(one);
  }
}
for (const name of metaValues.keys()) FACETS.set(`meta.${name}`, (item) => own(item.meta, name));

// These repeat what other menus offer, so they show only once a link has chosen a value. The
// verdict says which model won only while the models keep their sides.
const isFlipped = ({ own, home }) => own.baseline && own.baseline !== home.baseline;
const ONLY_LINKED = ["candidate", "baseline", "status"];
if (!data.moves.some(isFlipped)) ONLY_LINKED.push("winner", "winner_by_label");

function isWorthAMenu(name) {
  if (!name.startsWith("meta.")) return !ONLY_LINKED.includes(name);
  const values = [...metaValues.get(name.slice(5))];
  const few = values.length <= Math.min(MOST_VALUES, data.cases.length / 2);
  return few && values.every((one) => one.length <= 60) && !data.by.includes(name.slice(5));
}

const SEARCHED = "id input outputs reference context tools claims error meta stages".split(" ");

function stringsIn(value, found) {
  if (typeof value === "string") found.push(value);
  else if (value && value.type !== "image") {
    for (const name in value) if (name !== "type" && name !== "role") stringsIn(value[name], found);
  }
  return found;
}
function wordsOf(item) {
  const texts = [SEARCHED.map((field) => item[field]), item.answers.map((one) => one.criterion)];
  return (item.words ??= stringsIn(texts, []).join("\n").toLowerCase());
}

// Each menu's counts ask this of every case, so the answer for the last search is kept.
function holdsWords(item, search) {
  if (item.searched !== search) {
    const words = search.toLowerCase().split(/\s+/);
    [item.searched, item.found] = [search, words.every((word) => wordsOf(item).includes(word))];
  }
  return item.found;
}

function has(values, value) {
  if (value === ANY && values) return true;
  return Array.isArray(values) ? values.includes(value) : values === value;
}
const FILTERS = [...FACETS.keys(), "search", "min", "max"];
const activeIn = (filter) => FILTERS.filter((name) => filter[name]);

// The change to a filter, with the undoing of all that makes no sense after it. An outcome is a
// model's, and a verdict that was chosen for a criterion is not one that a whole case can have.
function withDependents(filter, change) {
  const after = { ...filter, ...change };
  const undone = after.model ? [] : ["outcome"];
  if ((filter.criterion || filter.tag) && !(after.criterion || after.tag)) {
    undone.push("verdict", "label", "min", "max");
  }
  return { ...change, ...Object.fromEntries(undone.map((name) => [name, ""])) };
}

// A function that gives those of a case's answers that pass the filter.
function matcher(filter) {
  const byCriterion = Boolean(filter.criterion || filter.tag);
  const tests = activeIn(filter)
    .filter((name) => FACETS.has(name) && filter[name] !== (name === "criterion" && ANY_CRITERION))
    .map((name) => (item, answer) => has(FACETS.get(name)(item, answer, filter), filter[name]));
  if (filter.min) tests.push((item, { score }) => score >= Number(filter.min));
  if (filter.max) tests.push((item, { score }) => score <= Number(filter.max));
  if (filter.search) tests.push((item) => holdsWords(item, filter.search));
  return (item) =>
    item.answers.filter(
      (answer) =>
        "criterion" in answer === byCriterion && tests.every((test) => test(item, answer)),
    );
}

const isTallied = (filter) => data.tally && activeIn(filter).every((name) => TALLIED.has(name));

// How many cases would match for each value of a facet, and under "" for any. They are counted
// among all results if the tally knows the filter, and otherwise among the cases in the page.
function countsOf(name, filter) {
  const others = { ...filter, [name]: "" };
  if (name === "criterion" || name === "tag") others.criterion ||= ANY_CRITERION;
  const [match, read, counts] = [matcher(others), FACETS.get(name), new Map([["", 0]])];
  for (const item of isTallied(filter) && TALLIED.has(name) ? data.tally : data.cases) {
    const answers = match(item);
    if (!answers.length) continue;
    for (const value of new Set(["", ...answers.flatMap((one) => read(item, one, filter) ?? [])])) {
      counts.set(value, (counts.get(value) ?? 0) + (item.count ?? 1));
    }
  }
  return counts;
}

const ascending = (read) => (a, b) => (read(a) ?? Infinity) - (read(b) ?? Infinity) || 0;
const descending = (read) => (a, b) => (read(b) ?? -Infinity) - (read(a) ?? -Infinity) || 0;
const alphabetical = (read) => (a, b) => byName(read(a) ?? "", read(b) ?? "");

// On a rubric's criteria it is the points lost that count: a fault is the worse for being met.
function standingOf({ answers }) {
  if (!known(answers[0].points)) return answers[0].score;
  const scored = answers.filter(({ score }) => known(score));
  const lost = scored.map(({ score, points }) => Math.max(points, 0) - score * points);
  return lost.length ? -lost.reduce((sum, points) => sum + points) : undefined;
}

// Each order has a name, what it reads from a match, and how it compares that.
const ORDERS = new Map([
  ["lowest", ["Lowest score first", standingOf, ascending]],
  ["highest", ["Highest score first", standingOf, descending]],
  ["error", ["Furthest from the label", ({ answer }) => answer.error, descending]],
  ["doubt", ["Least confident first", ({ item }) => item.confidence, ascending]],
  ["verdict", ["By verdict", ({ answer }) => answer.verdict, alphabetical]],
  ["criterion", ["By criterion", ({ answer }) => answer.criterion, alphabetical]],
  ["group", ["By group", ({ item }) => groupOf(item) || undefined, alphabetical]],
  ["model", ["By model", ({ item }) => item.models?.at(-1), alphabetical]],
  ["id", ["By id", ({ item }) => item.id, alphabetical]],
]);

// Of several criteria that match, the one that lost the most points stands for the case.
const worstFirst = ascending((answer) => standingOf({ answers: [answer] }));
function matchOf(item, answers) {
  const inRubric = answers.length > 1 && known(answers[0].points);
  return { item, answers, answer: inRubric ? answers.toSorted(worstFirst)[0] : answers[0] };
}

// The matching cases, each with its answers that match. One whose id is searched for leads.
function matchesOf(filter) {
  const match = matcher(filter);
  const matches = data.cases
    .map((item) => matchOf(item, match(item)))
    .filter(({ answer }) => answer);
  if (ORDERS.has(filter.sort)) {
    const [, read, compare] = ORDERS.get(filter.sort);
    matches.sort(compare(read));
  }
  const id = filter.search?.trim();
  return id ? matches.sort((a, b) => (b.item.id === id) - (a.item.id === id)) : matches;
}
