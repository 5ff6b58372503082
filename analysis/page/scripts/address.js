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
  history.replaceState(null, "", hash);
}
