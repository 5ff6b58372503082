// What the page keeps in the browser. Each entry has its own key, so tabs never undo each other.

const STORE = "judgeline ";
const stored = new Map();
// What the browser refused to keep, since its storage is full or forbidden.
const unkept = new Map();
let storageWorks = true;

function withStorage(use) {
  try {
    use(localStorage);
    return true;
  } catch {
    storageWorks = false;
    return false;
  }
}

function loadStored() {
  withStorage((storage) => {
    const names = Object.keys(storage).filter((name) => name.startsWith(STORE));
    stored.clear();
    for (const name of names) stored.set(name.slice(STORE.length), storage.getItem(name));
  });
  for (const [name, value] of unkept) stored.set(name, value);
}
loadStored();
for (const event of ["storage", "pageshow"]) addEventListener(event, loadStored);

// Whether the browser kept it. If not, it lasts until the page is closed. "" removes the entry.
function store(name, value) {
  stored.set(name, value);
  const kept = withStorage((storage) =>
    value ? storage.setItem(STORE + name, value) : storage.removeItem(STORE + name),
  );
  if (kept) unkept.delete(name);
  else unkept.set(name, value);
  return kept;
}

const storageFault = () =>
  !storageWorks &&
  fault("This browser's storage is full or turned off. Save the sheet before you leave or reload.");
