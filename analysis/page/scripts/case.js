// One case, with all that the judge said of it.

const OPEN_VOTES = 6;

const badges = (answer) =>
  answer.flags.map((flag) => badge(flag, flag === "failed" ? "unjudged" : flag));

// The words of a verdict give only a score's class, so the score itself is shown.
function verdictOf({ verdict, score, flags, settled }) {
  if (settled) return `${settled}, by the proxy`;
  if (!verdict) return flags.includes("failed") ? "no verdict" : "no score";
  return verdict.startsWith("score ") && known(score) ? `score ${rounded(score)}` : verdict;
}

function withAuthor(item, verdict) {
  const author = item.models?.[outputIn(verdict) - 1];
  return author ? `${verdict} (${author})` : verdict;
}

// Each rater's own label, or else the one that came with the case.
function labelsOf(item, { label, raters = label ? [["", label]] : [] }) {
  const said = raters.map(([name, words]) => nodes(name, withAuthor(item, words)).join(": "));
  return said.join(", ");
}

function voteAnswer({ winner, choice, score }) {
  if (winner) return winner === "tie" ? "tie" : `output ${winner}`;
  return choice ?? (known(score) ? `score ${rounded(score)}` : "no verdict");
}

function voteTitle({ order }, item) {
  if (order.length > 1) return `Shown in the order ${order.join(", ")}`;
  if (!order.length) return "Compared";
  return item.outputs?.length > 1 ? `Output ${order[0]}` : "Rating";
}

function voteView(vote, item) {
  const about = dotted(vote.criterion ?? voteTitle(vote, item), vote.model, vote.note);
  return html(
    "div.vote",
    html("h5", about, html("b", ` → ${voteAnswer(vote)}`)),
    voteWords(vote, item),
  );
}

const voteWords = (vote, item) => [
  vote.error && fault(vote.error.message),
  vote.thinking && folded("Thinking", prose(vote.thinking)),
  vote.text && prose(vote.text),
  vote.follow_up && [caption("Asked again for its verdict alone:"), prose(vote.follow_up)],
  vote.members?.map((member) => voteView(member, item)),
];

// The votes on criteria stand beside those, and the rest here.
function votesView(item) {
  const criteria = new Set(item.answers.slice(1).map((answer) => answer.criterion));
  const stages = (item.stages ?? []).map((votes, at, all) =>
    votes.filter((vote) => at < all.length - 1 || !criteria.has(vote.criterion)),
  );
  const all = stages.flat();
  if (!all.length) return null;
  const views = stages.map((votes, at) => [
    stages.length > 1 && votes.length > 0 && html("p.stage", `Stage ${at + 1}`),
    votes.map((vote) => voteView(vote, item)),
  ]);
  return [
    html("h4", "The judge's words"),
    all.some((vote) => /\([ab]\)/.test(vote.text ?? "")) &&
      caption("In these, (a) is the output shown first."),
    item.votesLeftOut && caption(`${count(item.votesLeftOut)} earlier votes are left out.`),
    all.length > OPEN_VOTES ? folded(`${count(all.length)} votes`, views) : views,
  ];
}

// Meeting a criterion is good, unless it names a fault.
function toneOf({ verdict, points }) {
  if (!known(points) || !["met", "not met"].includes(verdict)) return "";
  return (verdict === "met") === points > 0 ? "good" : "wrong";
}

function criterionView(answer, item, chosen) {
  const { criterion, points, tags = [] } = answer;
  const label = labelsOf(item, answer);
  const votes = item.stages?.at(-1).filter((vote) => vote.criterion === criterion) ?? [];
  const worth = known(points) && `${points > 0 ? "+" : ""}${rounded(points)}`;
  const summary = html(
    "summary",
    badge(toneOf(answer), verdictOf(answer)),
    html("span", criterion, " ", html("small", dotted(...tags))),
    label && badge(answer.flags.includes("wrong") ? "inconsistent" : "failed", `label: ${label}`),
    worth && html("b", { title: "Points" }, worth),
  );
  const words = votes.map((vote) => voteWords(vote, item));
  return html("details.line", { open: chosen }, summary, words);
}

function criteriaView(item, filter) {
  const answers = item.answers.slice(1);
  const chosen = filter.criterion || filter.tag ? matcher(filter)(item) : [];
  return (
    answers.length > 0 && [
      html("h4", "Criteria"),
      caption("Open one for the judge's words."),
      answers.map((answer) => criterionView(answer, item, chosen.includes(answer))),
    ]
  );
}

const SUPPORT = {
  true: ["good", "supported"],
  false: ["wrong", "unsupported"],
  null: ["failed", "unknown"],
};
const claimsView = ({ claims }) =>
  claims && [
    html("h4", "Claims"),
    claims.map(({ text, supported }) =>
      html("p.line", badge(...SUPPORT[supported]), html("span", text)),
    ),
  ];

function judgedTitle(item, place) {
  if (item.outputs.length === 1) return dotted("Output", item.models?.[0]);
  const score = item.outputScores?.[place];
  return [
    dotted(`Output ${place + 1}`, item.models?.[place], known(score) && `score ${rounded(score)}`),
    item.answers[0].best?.includes(place + 1) && badge("pick", "judge's pick"),
    item.answers[0].label === `output ${place + 1}` && badge("good", "label"),
  ];
}

function ownLabel(item) {
  if (!item.questions || !data.queues) return null;
  const holder = html("div");
  const wordFor = (choice, at) =>
    item.outputs.length > 1 && at < item.outputs.length ? `Output ${at + 1}` : choice;
  function draw() {
    if (!rater) return refill(holder, raterForm(draw));
    if (isLabelledBlind(item)) {
      return refill(holder, caption("You labelled this case blind, and that label stands."));
    }
    const answered = (at) => draw().querySelectorAll("fieldset")[at].focus();
    const form = labelForm(item, { answered, wordFor });
    const who = caption(`Labelling as ${rater}.`);
    return refill(holder, who, guidanceOf(item), form, storageFault());
  }
  return html(
    "details.own-label",
    { open: isBegun(item) },
    html("summary", "Label this case"),
    caption(
      "With the verdict in view, a label is marked as not random and corrects no figure. ",
      html("a", { href: addressOf({ view: "label" }) }, "Label blind, or save your labels."),
    ),
    draw(),
  );
}

function caseView(item, filter) {
  const [answer] = item.answers;
  const seen = answer.settled ? "Settled by a proxy, and never seen by" : "Judged by";
  const fields = Object.entries(item.meta ?? {}).map(([name, value]) => `${name}: ${plain(value)}`);
  return [
    heading(html("h4", `Case ${item.id}`, badges(answer)), markdownSwitch()),
    html(
      "p.verdict",
      html("b", `Verdict: ${withAuthor(item, verdictOf(answer))}`),
      labelsOf(item, answer) && ` · Label: ${labelsOf(item, answer)}`,
    ),
    caption(dotted(`${seen} ${nameBy(["judge", "strategy"], item)}`, groupOf(item), item.source)),
    item.error && fault(`${item.error.kind}: ${item.error.message}`),
    caseTexts(item, (place) => judgedTitle(item, place)),
    claimsView(item),
    criteriaView(item, filter),
    votesView(item),
    fields.length > 0 && folded("Other fields", verbatim(fields.join("\n"))),
    ownLabel(item),
  ];
}
