// The view for labelling blind. It is built from `data.queues`, which hold no verdict.

const QUEUES = {
  random: [
    "Random sample",
    "These labels correct the report's figures. Work in order and stop when you like: skipping " +
      "hard cases would bias the sample. Press an answer's key to give it and move on.",
  ],
  doubtful: [
    "Doubtful cases",
    "The judge gave no verdict, wavered or was contradicted on these. Their labels show where it errs, " +
      "but they are no random sample and correct no figure.",
  ],
};

// A, B, C and so on, as the choices of the case's question spell them.
const outputTitle = (item) => (place) =>
  item.outputs.length > 1 ? `Output ${item.questions[0].choices[place]}` : "Output";

function queuePlace(state) {
  const from = Object.hasOwn(QUEUES, state.from) ? state.from : "random";
  const queue = data.queues[from];
  const open = queue.findIndex((item) => !isDone(item));
  const asked = Number.parseInt(state.at) - 1;
  const at = asked >= 0 ? Math.min(asked, queue.length) : open < 0 ? queue.length : open;
  return { from, queue, at, open, item: queue[at] };
}

const goToCase = (at) => changeAddress({ at: Math.max(at, 0) + 1, question: "" });
const backButton = (at) => button(["Back", html("kbd", "←")], () => goToCase(at - 1));

function blindCase({ item, at, queue }, state) {
  const last = item.questions.length - 1;
  const open = item.questions.findIndex((question) => !labelOf(item, question));
  const wanted = state.question ? Number.parseInt(state.question) - 1 || 0 : open;
  const current = Math.min(Math.max(wanted, 0), last);
  function answered(place, value) {
    if (value && place === last) goToCase(at + 1);
    else changeAddress({ at: at + 1, question: place + (value ? 2 : 1) });
  }
  const buttons = [
    markdownSwitch(),
    backButton(at),
    button([isDone(item) ? "Next" : "Skip", html("kbd", "→")], () => goToCase(at + 1)),
  ];
  return html(
    "section.card.blind",
    { "aria-label": "Case to label" },
    heading(html("h3", `Case ${count(at + 1)} of ${count(queue.length)}`), buttons),
    caseTexts(item, outputTitle(item)),
    labelForm(item, { answered, current }),
  );
}

function endOfQueue({ queue, at, open }) {
  if (!queue.length) {
    const why = data.queues.random.length
      ? "The judge showed no doubt on any case."
      : "These results hold no texts to label. Run again without --no-texts.";
    return card("Nothing to label", null, html("p", why));
  }
  return card(open < 0 ? "Every case here is labelled" : "That was the last case", [
    backButton(at),
    open >= 0 && button("Go to the first skipped", () => goToCase(open)),
  ]);
}

function savingCard() {
  const labelled = labelledCases().length;
  const command = html("code");
  const showCommand = () =>
    refill(command, `judgeline label results.jsonl ${sheetName()} -o labelled.jsonl`);
  showCommand();
  const rater = html("input", {
    value: stored.get("rater"),
    placeholder: "Your name",
    "aria-label": "Your name",
    input: () => (store("rater", rater.value), showCommand()),
  });
  function clear() {
    if (!confirm(`Remove your labels of ${count(labelled)} cases from this browser?`)) return;
    clearLabels();
    goToCase(0);
  }
  const disabled = !labelled;
  const save = button("Save sheet", saveSheet, { id: "save", class: "primary", disabled });
  return card(
    `${count(labelled)} ${labelled === 1 ? "case" : "cases"} labelled`,
    [rater, save, button("Clear", clear, { disabled })],
    caption("Save the sheet, add it to your results with ", command, ", and report on those."),
    storageWorks
      ? caption("This browser keeps your labels across a reload.")
      : fault("This browser keeps nothing. Save the sheet before you leave."),
  );
}

function blindView(state) {
  const place = queuePlace(state);
  const tabs = Object.entries(QUEUES).map(([from, [name]]) => {
    const queue = data.queues[from];
    const done = html("small", ` ${count(queue.filter(isDone).length)} of ${count(queue.length)}`);
    const choose = () => changeAddress({ from, at: "", question: "" });
    return button([name, done], choose, { id: from, "aria-pressed": from === place.from });
  });
  return [
    html("div", controls(tabs), caption(QUEUES[place.from][1])),
    place.item ? blindCase(place, state) : endOfQueue(place),
    savingCard(),
  ];
}

// A new case is shown from its top, and a further question is brought into view.
function showBlind(container, state) {
  refill(container, blindView(state));
  const current = container.querySelector(".current");
  (current?.querySelector("input") ?? current)?.focus({ preventScroll: true });
  if (state.question) current?.scrollIntoView({ block: "nearest" });
  else scrollTo(0, 0);
}

function blindKey(event) {
  if (event.repeat) return;
  const { at, item } = queuePlace(address);
  const fields = [...document.querySelectorAll(".blind fieldset")];
  const question = fields.findIndex((field) => field.matches(".current"));
  const choices = [...(fields[question]?.querySelectorAll("[data-key]") ?? [])];
  const choice = choices.find((one) => one.dataset.key === event.key.toLowerCase());
  if (choice) choice.click();
  else if (event.key === "ArrowRight") goToCase(at + Boolean(item));
  else if (event.key === "Backspace" && question > 0) changeAddress({ question });
  else if (["ArrowLeft", "Backspace"].includes(event.key)) goToCase(at - 1);
  else return;
  event.preventDefault();
}
