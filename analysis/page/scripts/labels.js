// The labels given in this page. Each belongs to a rater and to a code, which names the case and
// the question. A label that is removed leaves an empty entry, so that the sheet can say so.

const rowCode = (item, question) => item.code + (question.suffix ?? "");
const questionKey = (item) => item.code.split("-")[2];
const labelName = (item, question) =>
  `label ${rowCode(item, question)} ${question.column}\n${idOfRater(rater)}`;

// Its `value`, and the time at which it was `changed`.
const entryOf = (item, question) => JSON.parse(stored.get(labelName(item, question)) || "{}");
const labelOf = (item, question) => entryOf(item, question).value ?? "";

// The name of each rater's last sheet, as long as it holds all their labels.
const savedSheets = new Map();
const ratersWithLabels = new Set();

// Whether the browser kept it.
function setLabel(item, question, value) {
  if (value === labelOf(item, question)) return true;
  savedSheets.delete(idOfRater(rater));
  ratersWithLabels.add(idOfRater(rater));
  const entry = { value, changed: new Date().toISOString() };
  return store(labelName(item, question), JSON.stringify(entry));
}

addEventListener("beforeunload", (event) => {
  const isUnsaved = [...ratersWithLabels].some((id) => !savedSheets.has(id));
  if (isUnsaved && unkept.size) event.preventDefault();
});

const questionsOf = (item) => item.questions ?? [];
const isBegun = (item) => questionsOf(item).some((question) => labelOf(item, question));
const isDone = (item) => questionsOf(item).every((question) => labelOf(item, question));

const blindCases = Object.values(data.queues ?? {}).flat();
const isLabelledBlind = (item) =>
  blindCases.some(
    (one) => one.key === item.key && questionKey(one) === questionKey(item) && isBegun(one),
  );

// Each case that can be labelled, once for each code, though several judges saw it.
const casesByCode = new Map([...blindCases, ...data.cases].map((item) => [item.code, item]));

// The cases of this page on which the rater has given or removed a label.
function touchedCases() {
  const own = `\n${idOfRater(rater)}`;
  const names = [...stored.keys()].filter((one) => one.startsWith("label ") && one.endsWith(own));
  return distinct(nodes(names.map((name) => casesByCode.get(name.split(/[ .]/)[1]))));
}

function clearLabels(items) {
  for (const item of items) {
    for (const question of questionsOf(item)) setLabel(item, question, "");
  }
}
