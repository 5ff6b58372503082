// The form that takes a rater's answers on one case.

// A key for each choice: its own letter or digit where that is plain, and otherwise its number.
function keysFor(choices) {
  const initial = (choice) => (choice === "10" ? "0" : choice[0].toLowerCase());
  const initials = choices.map(initial);
  if (distinct(initials).length === choices.length) return initials;
  const short = choices.some((choice) => choice.length === 1);
  return choices.map((choice, at) => {
    if (short) return choice.length === 1 ? choice.toLowerCase() : undefined;
    return at < 9 ? String(at + 1) : undefined;
  });
}

function choiceButtons({ choices }, given, answer, { wordFor, withKeys }) {
  const keys = withKeys ? keysFor(choices) : [];
  return choices.map((choice, at) =>
    button(
      [wordFor(choice, at), keys[at] && keys[at] !== choice && html("kbd", keys[at])],
      () => answer(choice),
      { "aria-pressed": choice === given, "data-key": keys[at] },
    ),
  );
}

// A number, unless the question says in `wanted` what to write.
function typedField({ scale: [min, max] = [], wanted }, given, answer) {
  const field = html("input", {
    type: wanted ? "text" : "number",
    step: "any",
    min,
    max,
    value: given,
    "aria-label": wanted ? "Label" : "Score",
  });
  function submit(event) {
    event.preventDefault();
    answer(field.value);
  }
  const hint = html("small", wanted ?? (known(min) && `from ${min} to ${max}`));
  return html("form", { submit }, field, html("button", "Enter"), hint);
}

function wordingOf({ criterion, suffix }, item) {
  if (criterion) return suffix ? `Is this met? ${criterion}` : criterion;
  return item.outputs.length > 1 ? "Which output is best?" : "Your label";
}

// `answered` is told the place of each question that gets an answer, or loses it. Only the
// question at `current` shows keys. `wordFor` may give a choice other words than the sheet's.
function labelForm(item, { answered, current, wordFor = (choice) => choice }) {
  const fields = item.questions.map((question, at) => {
    function answer(value) {
      setLabel(item, question, value);
      answered(at, value);
    }
    const given = labelOf(item, question);
    const options = { wordFor, withKeys: at === current };
    return html(
      at === current ? "fieldset.current" : "fieldset",
      { tabindex: -1 },
      html("legend", wordingOf(question, item)),
      given && button("Remove", () => answer(""), { class: "quiet" }),
      question.choices
        ? choiceButtons(question, given, answer, options)
        : typedField(question, given, answer),
    );
  });
  return html("div.form", fields);
}
