// The rater's labels as a sheet for `judgeline label`, and the card that saves or clears them.

// The apostrophe keeps a spreadsheet from running a name as a formula.
function csvCell(text) {
  const safe = /^\s*[-=+@]/.test(text) && Number.isNaN(Number(text)) ? `'${text}` : text;
  return /[",;|\t\n\r]/.test(safe) ? `"${safe.replaceAll('"', '""')}"` : safe;
}

// The random sample comes first and in its order, with a blank row for each case that was skipped,
// since `judgeline label` works out from those which labels are still a random sample.
function sheetText() {
  const [{ random }, touched] = [data.queues, touchedCases()];
  const codes = new Set(touched.map((item) => item.code));
  const reached = random.slice(0, random.findLastIndex((item) => codes.has(item.code)) + 1);
  const rows = new Map();
  for (const item of [...reached, ...touched]) {
    for (const question of item.questions) {
      const code = rowCode(item, question);
      const row = rows.get(code) ?? { case: code, rater, changed: "" };
      const { value = "", changed = "" } = entryOf(item, question);
      row[question.column] = value;
      if (changed > row.changed) row.changed = changed;
      rows.set(code, row);
    }
  }
  const header = distinct([...rows.values()].flatMap(Object.keys));
  const lines = [header, ...[...rows.values()].map((row) => header.map((name) => row[name] ?? ""))];
  return `\ufeff${lines.map((line) => `${line.map(csvCell).join(",")}\r\n`).join("")}`;
}

// Downloads are numbered: ann.csv, ann-2.csv. The browser would otherwise rename the second, and
// the command that the page shows would read the first.
const downloadsName = () => `downloads ${idOfRater(rater)}`;
const downloads = () => Number(stored.get(downloadsName()) ?? 0);
function nextSheetName() {
  const stem = rater.match(/[\p{L}\p{M}\p{N}_]+/gu)?.join("-") ?? "labels";
  return downloads() ? `${stem}-${downloads() + 1}.csv` : `${stem}.csv`;
}

function saveSheet() {
  loadStored();
  const download = nextSheetName();
  const href = URL.createObjectURL(new Blob([sheetText()], { type: "text/csv" }));
  html("a", { href, download }).click();
  savedSheets.set(idOfRater(rater), download);
  store(downloadsName(), String(downloads() + 1));
}

// `cleared` is called once the rater has removed their labels on one question.
function savingCard(cleared) {
  const touched = touchedCases();
  const labelled = touched.filter(isBegun);
  function clear(items) {
    const which = `the labels that ${rater} gave ${count(items.length)} cases on this question`;
    if (!confirm(`Remove ${which}?`)) return;
    clearLabels(items);
    cleared();
  }
  const command = html("code");
  function showCommand() {
    const name = savedSheets.get(idOfRater(rater)) ?? nextSheetName();
    const { results, output } = data.labelFiles;
    refill(command, `judgeline label ${results} ${name} -o ${output}`);
  }
  showCommand();
  const save = () => isFormValid() && (saveSheet(), showCommand());
  return card(
    `${count(labelled.length)} ${labelled.length === 1 ? "case" : "cases"} labelled`,
    [
      button("Save sheet", save, { id: "save", class: "primary", disabled: !touched.length }),
      byQuestion(labelled).map(([name, items]) =>
        button(`Clear${name && ` ${name}`}`, () => clear(items)),
      ),
    ],
    caption(
      "Save the sheet, add it to your results with ",
      command,
      ", and report on those. Run the command once for each rater: their labels add up.",
    ),
    storageWorks && caption("This browser keeps your labels across a reload."),
  );
}
