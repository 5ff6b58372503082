// The view for labelling blind. It is built from `data.queues`, which hold no verdict.

const QUEUES = {
  random: [
    "Random sample",
    "These labels correct the report's figures. Work in order and stop when you like. Press an " +
      "answer's key to give it and move on.",
  ],
  doubtful: [
    "Doubtful cases",
    "The judge gave no verdict, wavered or was contradicted on these. Their labels show where " +
      "it errs, but they are no random sample and correct no figure.",
  ],
};

// Nobody reads a case in less time. Input that comes sooner was meant for the case before.
const READING_MILLISECONDS = 400;

const blind = {
  place: null, // What is on view, as `queuePlace` gives it, and whether it `wasDone` on arrival.
  current: 0, // The question of that case which takes keys.
  keys: "", // Those typed so far, while they may be the start of a longer answer, as 1 is of 10.
  movedAt: -Infinity,
  top: html("div"),
  forward: html("span"),
  saving: html("div"),
};

const isSeen = () => performance.now() - blind.movedAt >= READING_MILLISECONDS;

// A, B, C and so on, as the choices of the case's question spell them.
const outputTitle = (item) => (place) =>
  item.outputs.length > 1 ? `Output ${item.questions[0].choices[place]}` : "Output";

// Unless the address names a case, the rater starts at the first open one. That one then stays on
// view, even once a typed score or another tab has labelled it.
function queuePlace(state) {
  const from = Object.hasOwn(QUEUES, state.from) ? state.from : "random";
  const queue = data.queues[from];
  let at = Math.min(Number.parseInt(state.at) - 1, queue.length);
  if (!(at >= 0)) at = blind.place?.from === from ? blind.place.at : firstOpen(queue);
  return { from, queue, at, item: queue[at] };
}

function firstOpen(queue) {
  const open = queue.findIndex((item) => !isDone(item));
  return open < 0 ? queue.length : open;
}

function goTo(change, keys = "") {
  blind.keys = keys;
  changeAddress(change);
}
const goToCase = (at) => isFormValid() && goTo({ at: Math.max(at, 0) + 1, question: "" });
const goToQuestion = (at, keys) => goTo({ at: blind.place.at + 1, question: at + 1 }, keys);
const backButton = (at) => button(["Back", html("kbd", "←")], () => goToCase(at - 1));

function startAfresh(change = {}) {
  blind.place = null;
  goTo({ ...change, at: "", question: "" });
}

// After an answer comes the next question. After the last comes any that is still open, and only
// then the next case.
function moveOn(from) {
  const { item, at, wasDone } = blind.place;
  const open = item.questions.findIndex((question) => !labelOf(item, question));
  const isLast = from === item.questions.length - 1;
  if (!isLast && (open >= 0 || wasDone)) goToQuestion(from + 1);
  else if (open >= 0) goToQuestion(open);
  else {
    goToCase(at + 1);
    blind.movedAt = performance.now();
  }
}

function blindCase({ item, at, queue }) {
  const answered = (place, value) => (value ? moveOn(place) : goToQuestion(place));
  const title = `Case ${count(at + 1)} of ${count(queue.length)}`;
  return html(
    "section.card.blind",
    { "aria-label": "Case to label" },
    heading(html("h3", dotted(title, questionName(questionKey(item)))), [
      markdownSwitch(),
      backButton(at),
      blind.forward,
    ]),
    item.key === queue[at - 1]?.key && caption("This is the same case, with another question."),
    guidanceOf(item),
    caseTexts(item, outputTitle(item)),
    labelForm(item, { answered, typed: showProgress, current: blind.current, isSeen }),
  );
}

function endOfQueue({ queue, at }) {
  const isWhole = firstOpen(queue) === queue.length;
  if (!queue.length) return card("The judge showed no doubt on any case");
  return card(isWhole ? "Every case here is labelled" : "That was the last case", backButton(at));
}

function skippedNote({ from, queue, at }) {
  const reached = Math.max(queue.findLastIndex(isBegun), at);
  const skipped = queue.slice(0, reached).filter((item, place) => place !== at && !isDone(item));
  if (!skipped.length) return null;
  const goBack = () => goToCase(queue.indexOf(skipped[0]));
  return caption(
    `${count(skipped.length)} skipped. `,
    from === "random" &&
      "Skipping biases the sample, so later labels may correct no figure until you label them. ",
    button("Go to the first skipped", goBack, { class: "quiet" }),
  );
}

// All that depends on the labels, other than the form, which must keep its caret.
function showProgress() {
  const { place } = blind;
  const tabs = Object.entries(QUEUES).map(([from, [name]]) => {
    const queue = data.queues[from];
    const done = html("small", ` ${count(queue.filter(isDone).length)} of ${count(queue.length)}`);
    const choose = () => isFormValid() && startAfresh({ from });
    return button([name, done], choose, { id: from, "aria-pressed": from === place.from });
  });
  const leave = () => (setRater(""), startAfresh());
  const who = [html("span", "Labelling as ", html("b", rater)), button("Change rater", leave)];
  refill(
    blind.top,
    heading(controls(tabs), who),
    caption(QUEUES[place.from][1]),
    skippedNote(place),
    storageFault(),
  );
  const next = () => goToCase(place.at + 1);
  refill(
    blind.forward,
    place.item && isDone(place.item)
      ? button(["Next", html("kbd", "→")], next)
      : button(["Skip", html("kbd", "→")], onSingleClick(next)),
  );
  refill(blind.saving, savingCard(startAfresh));
}

function openingCard() {
  if (!data.queues.random.length) {
    const why = "These results hold no texts to label. Run again without --no-texts.";
    return card("Nothing to label", null, html("p", why));
  }
  return card(
    "Who is labelling?",
    null,
    caption("Your labels are kept apart from other raters', and your sheet carries your name."),
    raterForm(startAfresh),
  );
}

function currentQuestion({ item }, state) {
  if (!item) return 0;
  const open = item.questions.findIndex((question) => !labelOf(item, question));
  const wanted = state.question ? Number.parseInt(state.question) - 1 || 0 : open;
  return Math.min(Math.max(wanted, 0), item.questions.length - 1);
}

// A new case is shown from its top, and a further question is brought into view.
function showBlind(container, state) {
  if (!rater || !data.queues.random.length) {
    blind.place = null;
    refill(container, openingCard()).querySelector("input")?.focus();
    return;
  }
  const place = queuePlace(state);
  const isNew = !blind.place || place.item !== blind.place.item;
  const wasDone = isNew ? place.item && isDone(place.item) : blind.place.wasDone;
  [blind.place, blind.current] = [{ ...place, wasDone }, currentQuestion(place, state)];
  showProgress();
  const card = place.item ? blindCase(place) : endOfQueue(place);
  card.classList.toggle("new", isNew);
  refill(container, blind.top, earlierCard(startAfresh), card, blind.saving);
  const current = container.querySelector(".current");
  if (blind.keys) current?.append(html("small", `You typed ${blind.keys}. Go on, or press Enter.`));
  (current?.querySelector("input") ?? current)?.focus({ preventScroll: true });
  if (isNew) scrollTo(0, 0);
  else current?.scrollIntoView({ block: "nearest" });
}

// Whether the key is part of an answer. One that may go on is kept, but the case stays on view.
function answerByKey(key) {
  const { item } = blind.place;
  const question = item?.questions[blind.current];
  if (!question?.choices) return false;
  const keys = keysFor(question.choices);
  const begunBy = (text) => keys.filter((one) => one.startsWith(text));
  const text = [blind.keys + key, key].find((one) => begunBy(one).length);
  if (!text) return false;
  if (!isFormValid()) return true;
  const choice = question.choices[keys.indexOf(text)];
  if (choice) setLabel(item, question, choice);
  if (choice && begunBy(text).length === 1) moveOn(blind.current);
  else goToQuestion(blind.current, text);
  return true;
}

function blindKey(event) {
  if (event.repeat || !blind.place) return;
  const { at, item } = blind.place;
  if (event.key.length === 1 && !isSeen()) return;
  if (event.key === "Enter" && blind.keys) moveOn(blind.current);
  else if (event.key === "ArrowRight") goToCase(at + Boolean(item));
  else if (event.key === "Backspace" && blind.current > 0) goToQuestion(blind.current - 1);
  else if (["ArrowLeft", "Backspace"].includes(event.key)) goToCase(at - 1);
  else if (event.key.length > 1 || !answerByKey(event.key.toLowerCase())) return;
  event.preventDefault();
}

// A key that is held down must not press a button again, or fill the next case's field. And the
// rest of a word, such as "correct" after its c, keeps the next case from taking keys.
addEventListener(
  "keydown",
  (event) => {
    if (!event.target.closest?.(".blind, .own-label") || event.ctrlKey || event.metaKey) return;
    const isCharacter = event.key.length === 1;
    if (event.repeat && (isCharacter || event.key === "Enter")) event.preventDefault();
    if (isCharacter && !isSeen()) {
      event.preventDefault();
      blind.movedAt = performance.now();
    }
  },
  { capture: true },
);

// Labels that another tab gives show here too.
addEventListener("storage", () => {
  if (address.view === "label" && blind.place) changeAddress({});
});
