// Shows the view that the address names, and passes keys and printing on to it.

const VIEWS = { summary: "Summary", cases: "Cases", ...(data.queues && { label: "Label" }) };

const reportView = document.getElementById("report");
const casesSection = fill(document.getElementById("cases"), {}, [browserCard()]);
const labelView = html("div.stack");
const reportTitle = document.title;
const isLabelling = () => address.view === "label" && "label" in VIEWS;

// The report leaves the document while a rater labels, so that no verdict can be glimpsed.
function show() {
  const [state, focused] = [address, document.activeElement.id];
  const [main, view] = [document.querySelector("main"), isLabelling() ? labelView : reportView];
  if (!main.contains(view)) main.replaceChildren(view);
  document.title = isLabelling() ? "Label · judgeline" : reportTitle;
  if (isLabelling()) showBlind(labelView, state);
  else showCases(state);
  document.getElementById(focused)?.focus({ preventScroll: true });
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.hash === addressOf({ view: state.view ?? "summary" });
  }
}

// `place` is how far the page was scrolled, if the reader has been at this address before.
function arrive(place) {
  // A figure such as an accuracy leads to the wrong cases. If none is wrong, it leads to them all.
  const { kind } = address;
  if (kind && !countsOf("kind", address).has(kind)) changeAddress({ kind: "" });
  else show();
  if (known(place)) return scrollTo(0, place);
  const state = address;
  if (state.view === "summary") scrollTo(0, 0);
  if (state.view !== "cases") return;
  casesSection.scrollIntoView();
  browser.kinds.querySelector("[aria-pressed=true]")?.focus({ preventScroll: true });
  if (state.case) revealCase();
}

fill(document.querySelector("nav"), {}, [
  Object.entries(VIEWS).map(([view, name]) => html("a", { href: addressOf({ view }) }, name)),
]);
addEventListener("hashchange", () => arrive(placeKept()));
addEventListener("addresschange", show);
addEventListener("keydown", (event) => {
  if (isShortcut(event)) (isLabelling() ? blindKey : browserKey)(event);
});
// A link to the address that is already there changes nothing, but should still lead to its view.
addEventListener("click", (event) => {
  const link = event.target.closest("a");
  if (!event.defaultPrevented && link?.getAttribute("href") === location.hash) arrive();
});

if (!hasLabels && data.queues?.random.length) {
  const link = html("a", { href: addressOf({ view: "label" }) }, "Label a random sample.");
  reportView.querySelector(".opening").append(html("p", link));
}

// A chart's menu chooses among its plots: the one on view, and those that wait in templates.
for (const menu of reportView.querySelectorAll(".heading > select")) {
  const chart = menu.closest(".card");
  const waiting = [...chart.querySelectorAll("template")].map((one) => one.content.firstChild);
  const plots = [chart.querySelector(".plot"), ...waiting];
  menu.addEventListener("change", () =>
    chart.querySelector(".plot").replaceWith(plots[menu.selectedIndex]),
  );
}

// What is folded on the screen is printed in full.
addEventListener("beforeprint", () => {
  const closed = document.querySelectorAll("details:not([open], .everything, .own-label)");
  const setOpen = (open) => closed.forEach((details) => (details.open = open));
  setOpen(true);
  addEventListener("afterprint", () => setOpen(false), { once: true });
});

document.body.classList.add("ready");
arrive(placeKept());
