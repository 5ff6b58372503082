// The address holds all that is on view, so that a link can be shared and Back works.

const parseAddress = (hash = location.hash) =>
  Object.fromEntries(new URLSearchParams(hash.slice(1)));
let address = parseAddress();
addEventListener("hashchange", () => (address = parseAddress()));

function addressOf(state) {
  const given = Object.entries(state).filter(([, value]) => value || value === 0);
  return `#${new URLSearchParams(given)}`;
}

// A change within a view replaces the address, so that Back leads to the view before.
function changeAddress(change) {
  const hash = addressOf({ ...address, ...change });
  address = parseAddress(hash);
  dispatchEvent(new Event("addresschange"));
  // This comes last, since a browser may refuse it when keys are pressed very quickly.
  history.replaceState(history.state, "", hash);
}

// Each entry of the history keeps how far the page was scrolled, for Back and for a reload. The
// browser cannot do that itself, since it scrolls before the view has been drawn.
history.scrollRestoration = "manual";
const placeKept = () => history.state?.scrollY;

function keepPlace() {
  // After a link is followed, and until the page hears of it, the entry is already the next one.
  const isShown = addressOf(parseAddress()) === addressOf(address);
  if (isShown) history.replaceState({ scrollY }, "");
}
addEventListener("scrollend", keepPlace);
addEventListener("click", (event) => event.target.closest("a") && keepPlace(), { capture: true });
