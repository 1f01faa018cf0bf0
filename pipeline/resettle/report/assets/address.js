// All that the reader has chosen lives in the address, so a link, a reload and Back show the same.

const chosen = (name) => new URLSearchParams(location.hash.slice(1)).get(name) ?? "";

function addressWith(changes) {
  const state = new URLSearchParams(location.hash.slice(1));
  for (const [name, value] of Object.entries(changes)) {
    if (value) state.set(name, value);
    else state.delete(name);
  }
  return `#${state}`;
}

const remember = (changes) => history.replaceState(null, "", addressWith(changes));

// Typing replaces the current entry of the history, so that Back does not undo it letter by letter.
function choose(changes, { replaces = false } = {}) {
  history[replaces ? "replaceState" : "pushState"](null, "", addressWith(changes));
  draw();
}
