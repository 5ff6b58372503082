// Who is labelling. Each tab asks for each report, and remembers the answer across a reload.

const RATER_IN_TAB = `${STORE}rater ${location.pathname}`;

function withTabStorage(use) {
  try {
    return use(sessionStorage);
  } catch {
    return null; // The page then asks again after a reload.
  }
}

let rater = withTabStorage((storage) => storage.getItem(RATER_IN_TAB)) ?? "";

// Ann and ann are one rater, as they are to `judgeline label`.
const idOfRater = (name) => name.normalize("NFKC").toLowerCase();

function setRater(name) {
  rater = name;
  withTabStorage((storage) => storage.setItem(RATER_IN_TAB, name));
  if (name) store(`name ${idOfRater(name)}`, name);
}

// `started` is called once a name is given.
function raterForm(started) {
  function start(name) {
    if (!name) return;
    setRater(name);
    started();
  }
  const field = html("input", { placeholder: "Your name", "aria-label": "Your name" });
  function submit(event) {
    event.preventDefault();
    start(field.value.trim().replace(/\s+/g, " "));
  }
  const names = [...stored].filter(([key]) => key.startsWith("name ")).map(([, name]) => name);
  return html(
    "form.controls",
    { submit },
    field,
    html("button.primary", "Start"),
    names.sort(byName).map((name) => button(`Go on as ${name}`, () => start(name))),
  );
}
