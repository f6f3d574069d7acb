
// The page's host for the script above: it keeps each annotator's answers in the browser's storage.
const deck = JSON.parse(document.getElementById("deck").textContent);
const storageKey = `prism-nb labels ${deck.key}`;
const state = { deck, stored: { annotator: "", answers: {}, problem: "" } };
let changed = () => {};

// Storage is read afresh each time, so that two tabs don't write over each other.
function store({ annotator, answers } = {}) {
  try {
    const all = JSON.parse(localStorage.getItem(storageKey)) ?? { last: "", answers: {} };
    all.last = annotator ?? all.last;
    const own = `by ${all.last.toLowerCase()}`;
    all.answers[own] = { ...all.answers[own], ...answers };
    localStorage.setItem(storageKey, JSON.stringify(all));
    state.stored = { annotator: all.last, answers: all.answers[own], problem: "" };
  } catch {
    const problem = "This browser can't keep your answers. Save the file before you close the page.";
    state.stored = { annotator: annotator ?? "", answers: {}, problem };
  }
  changed();
}

store();
const model = { get: (name) => state[name], on: (_, listener) => (changed = listener), send: store };
render({ model, el: document.body, isPage: true });
