// The form that takes a rater's answers on one case, under the question as the judge saw it.

const NUMBER = /^[-+]?(\d+[.,]?\d*|[.,]\d+)$/;
const THOUSANDS_OR_DECIMAL = /^[-+]?[1-9]\d{0,2},\d{3}$/;

// A report that holds several questions numbers them. The only one has no name.
const questionKeys = distinct(
  [...casesByCode.values()].filter((item) => item.questions).map(questionKey),
);
const questionName = (key) =>
  questionKeys.length > 1 ? `question ${questionKeys.indexOf(key) + 1}` : "";

// The name of each question that is asked of any of these cases, with those cases.
const byQuestion = (items) =>
  questionKeys
    .map((key) => [questionName(key), items.filter((item) => questionKey(item) === key)])
    .filter(([, asked]) => asked.length);

// What to type for each choice: its initial where that is plain, and otherwise the number or
// letter that it is, or else its place.
function keysFor(choices) {
  if (choices.every((choice) => /^-?\d+$/.test(choice))) return choices;
  const initials = choices.map((choice) => choice[0].toLowerCase());
  if (distinct(initials).length === choices.length) return initials;
  const short = choices.some((choice) => choice.length === 1);
  return choices.map((choice, at) => (short ? choice.toLowerCase() : String(at + 1)));
}

// The second click of a double click would land on whatever has taken the button's place.
const onSingleClick = (act) => (event) => event.detail < 2 && act();

function choiceButtons({ choices }, given, answer, { wordFor, withKeys }) {
  const keys = withKeys ? keysFor(choices) : [];
  return choices.map((choice, at) =>
    button(
      [wordFor(choice, at), keys[at] && keys[at] !== choice && html("kbd", keys[at])],
      onSingleClick(() => answer(choice)),
      { "aria-pressed": choice === given },
    ),
  );
}

// What is wrong with a typed score, by the rules of `judgeline label`.
function scoreFault(text, [min, max] = []) {
  if (THOUSANDS_OR_DECIMAL.test(text)) return "Leave the comma out, or write a decimal point.";
  if (!NUMBER.test(text)) return "Write a number.";
  const score = Number(text.replace(",", "."));
  return score < min || score > max ? `Write a number from ${min} to ${max}.` : "";
}

// A number, unless the question says in `wanted` what to write. It is kept as it is typed, so that
// leaving the field in any way loses nothing. A field of type "number" would read 2,5 as 25.
function typedField({ scale, wanted }, given, { keep, answer }) {
  const text = () => field.value.normalize("NFKC").trim();
  function input() {
    const wrong = text() && !wanted ? scoreFault(text(), scale) : "";
    field.setCustomValidity(wrong);
    keep(wrong ? "" : text());
  }
  function submit(event) {
    event.preventDefault();
    if (text()) answer(text());
  }
  const field = html("input", {
    inputmode: wanted || !(scale?.[0] >= 0) ? "text" : "decimal",
    autocomplete: "off",
    value: given,
    "aria-label": wanted ? "Label" : "Score",
    input,
  });
  const hint = html("small", wanted ?? (scale && `from ${scale[0]} to ${scale[1]}`));
  return html("form", { submit }, field, html("button", "Enter"), hint);
}

// If a typed score is no label, this also points the rater to it.
const isFormValid = () =>
  [...document.querySelectorAll(".form input")].every((field) => field.reportValidity());

// The task, rules and rubric that the judge was given.
function guidanceOf(item) {
  const texts = Object.entries(data.wordings[item.wording].guidance);
  const parts = texts.map(([title, text]) => part(title, html("div.text", { dir: "auto" }, text)));
  return parts.length > 0 && html("div.guidance", parts);
}

const askingOf = (item, criterion = "") => data.wordings[item.wording].asks[criterion];

// The criteria of a rubric share one question, which stands above them.
function wordingOf({ criterion, suffix }, item) {
  if (suffix) return criterion;
  const asking = askingOf(item, criterion);
  return [criterion && html("b", criterion, asking && ": "), asking];
}

// `answered` is told the place of each question that gets an answer or loses it, and `typed` of
// each change in a field. An answer counts only if `isSeen` says so. Only the question at
// `current` shows keys. `wordFor` may give a choice other words than the sheet's.
function labelForm(item, options) {
  const { answered, typed, current, isSeen = () => true, wordFor = (choice) => choice } = options;
  const fields = item.questions.map((question, at) => {
    function keep(value) {
      setLabel(item, question, value);
      typed?.();
    }
    function answer(value) {
      if (!isSeen() || (value && !isFormValid())) return;
      setLabel(item, question, value);
      answered(at, value);
    }
    const given = labelOf(item, question);
    const remove = onSingleClick(() => answer(""));
    return html(
      at === current ? "fieldset.current" : "fieldset",
      { tabindex: -1 },
      html("legend", { dir: "auto" }, wordingOf(question, item)),
      given && button("Remove", remove, { class: "quiet" }),
      question.choices
        ? choiceButtons(question, given, answer, { wordFor, withKeys: at === current })
        : typedField(question, given, { keep, answer }),
    );
  });
  return html("div.form", item.questions[0].suffix && html("p", askingOf(item)), fields);
}
