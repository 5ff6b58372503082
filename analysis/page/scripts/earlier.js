// Labels that the page of an earlier release left in this browser. They name neither their rater
// nor their question, so a rater has to claim them.

const earlierCode = (item) => item.code.slice(0, item.code.lastIndexOf("-"));
function earlierName(item, { suffix = "", column, choices, scale }) {
  return [earlierCode(item) + suffix, column, choices, scale].join(" ");
}
const earlierLabel = (item, question) => stored.get(earlierName(item, question));

function casesLabelledEarlier() {
  const names = [...stored.keys()].filter((name) => name.startsWith("case-"));
  if (!names.length) return [];
  const codes = new Set(names.map((name) => name.split(/[ .]/)[0]));
  return [...casesByCode.values()].filter(
    (item) =>
      codes.has(earlierCode(item)) && questionsOf(item).some((one) => earlierLabel(item, one)),
  );
}

// Each moves to the rater, so that nobody claims it twice. One that they have given anew stays.
function claimEarlier(items) {
  for (const item of items) {
    for (const question of item.questions) {
      const value = earlierLabel(item, question);
      if (!value || labelOf(item, question)) continue;
      if (setLabel(item, question, value)) store(earlierName(item, question), "");
    }
  }
}

// `claimed` is called once the rater has taken some.
function earlierCard(claimed) {
  const items = casesLabelledEarlier().filter((item) => !isDone(item));
  if (!items.length) return null;
  const buttons = byQuestion(items).map(([name, asked]) =>
    button(`They are mine${name && `, on ${name}`}`, () => (claimEarlier(asked), claimed())),
  );
  const cases = count(distinct(items.map(earlierCode)).length);
  const name = stored.get("rater");
  return card(
    "Labels from an earlier version",
    buttons,
    caption(
      `This browser holds labels on ${cases} of these cases`,
      name && `, last saved under the name ${name}`,
      ". They do not say who gave them, or on which question. Take them if you did, on this one.",
    ),
  );
}
