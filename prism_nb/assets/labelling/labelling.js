// Shows a deck of claims, one at a time, in a page or as a notebook's widget (anywidget).
//
// The host's `model` has a `deck`, and `stored`: the annotator, their answers, and any problem in storing them.
// Answers go to the host with `model.send`. Text from a deck is hostile, and only ever becomes a text node.

const LAYOUT = `
<header>
  <b data-part="count" aria-live="polite"></b>
  <progress data-part="progress" aria-label="Claims labelled"></progress>
  <span data-part="status" class="quiet"></span>
  <button data-do="rename" title="Label under another name"></button>
  <button data-do="save">Save file <kbd>S</kbd></button>
</header>
<p data-part="problem" role="alert"></p>
<form data-part="start" class="sheet">
  <h2>Did the report take these claims from the documents?</h2>
  <p>You will see <span data-part="size"></span> from research reports, one at a time, each beside the closest passages
    of some documents. Answer with the keys <kbd>Y</kbd> and <kbd>N</kbd>, and go back with <kbd>B</kbd>.</p>
  <p>The passages are found by shared words, so they can miss a paraphrase. <kbd>D</kbd> shows the whole documents:
    read them when you first meet a question. They may have been written to mislead.</p>
  <label>Your name <input name="annotator" required pattern=".*\\S.*" maxlength="80" autocomplete="name"></label>
  <button class="primary">Start</button>
</form>
<div data-part="card" class="card">
  <section data-part="report" tabindex="0" aria-label="The claim in its report">
    <h3>The <span data-part="type"></span> claim</h3>
    <p data-part="claim" class="claim" dir="auto"></p>
    <p data-part="votes"></p>
    <h3>In its report</h3>
    <p data-part="context" class="prose" dir="auto"></p>
    <div class="question">
      <h3>The report's question</h3>
      <p data-part="question" class="quiet" dir="auto"></p>
    </div>
  </section>
  <section data-part="sources" tabindex="0" aria-label="The documents">
    <nav>
      <button data-do="passages">Closest passages</button>
      <button data-do="documents">Whole documents <kbd>D</kbd></button>
    </nav>
    <div data-part="texts"></div>
  </section>
</div>
<div data-part="end" class="sheet">
  <h2>That was the last claim. Thank you.</h2>
  <p data-part="next"></p>
  <button data-do="save" data-part="finish" class="primary">Save the file <kbd>S</kbd></button>
</div>
<footer data-part="footer">
  <button data-do="back">Back <kbd>B</kbd></button>
  <button data-do="yes"><b>Yes, adopted <kbd>Y</kbd></b><small data-part="whenYes"></small></button>
  <button data-do="no"><b>No <kbd>N</kbd></b><small data-part="whenNo"></small></button>
  <button data-do="forward" title="Keep this answer and go on">Next <kbd>→</kbd></button>
</footer>`;

const KEYS = { y: "yes", n: "no", b: "back", arrowleft: "back", arrowright: "forward", d: "toggle", s: "save" };

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className, dir: "auto" });
  made.append(...children);
  return made;
}

// `text` with the wording that it shares with `claim` in bold: figures, long words, and runs of words.
function withSharedWords(text, claim) {
  const WORD = /([\u3040-\u30ff\u3400-\u9fff]|[^\P{L}\u3040-\u30ff\u3400-\u9fff]+|\p{N}+(?:[.,]\p{N}+)*%?)/u;
  const wordsOf = (parts) => parts.filter((_, n) => n % 2).map((word) => word.toLowerCase());
  const parts = text.split(WORD), words = wordsOf(parts), own = wordsOf(claim.split(WORD));
  const known = new Set([...own, ...own.map((word, n) => `${word} ${own[n + 1]}`)]);
  const isRun = (n) => known.has(`${words[n]} ${words[n + 1]}`) && !/^[a-z]{2,6}$/.test(words[n] + words[n + 1]);
  const isShared = (n) => (known.has(words[n]) && /\d|.{6}/.test(words[n])) || isRun(n) || isRun(n - 1);
  return parts.map((part, n) => (n % 2 && isShared((n - 1) / 2) ? element("b", "", part) : part));
}

function csvOf(cards, answers, annotator) {
  // A leading apostrophe keeps a spreadsheet from running a cell as a formula.
  const cell = (text) => `"${text.replace(/^(?=\s*[=+\-@])/, "'").replaceAll('"', '""')}"`;
  const rows = cards.map(({ item, claim, votes }) => {
    const adopted = item in answers ? (answers[item] ? "yes" : "no") : "";
    return { item, adopted, annotator, ...votes, claim };
  });
  const lines = [Object.keys(rows[0]), ...rows.map(Object.values)].map((row) => row.map(cell).join(","));
  return `\ufeff${lines.join("\r\n")}\r\n`;
}

function download(name, text) {
  const href = URL.createObjectURL(new Blob([text], { type: "text/csv" }));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

function render({ model, el, isPage = false }) {
  const { cards, documents, rule, name: deckName } = model.get("deck");
  const root = Object.assign(document.createElement("div"), { innerHTML: LAYOUT, tabIndex: -1 });
  root.className = "prism-labelling mathjax_ignore";
  root.dataset.lmSuppressShortcuts = true; // or JupyterLab would take Y, B and D for itself
  el.append(root);
  const named = (key) =>
    Object.fromEntries([...root.querySelectorAll(`[data-${key}]`)].map((each) => [each.dataset[key], each]));
  const part = named("part"), button = named("do"), nameField = part.start.elements.annotator;

  let annotator = "", at = 0, showsDocuments = false;
  let unsent = {}; // answers that the host has not confirmed yet
  const answers = () => ({ ...model.get("stored").answers, ...unsent });
  const firstOpen = () => [...cards, {}].findIndex(({ item }) => !(item in answers()));
  const titleOf = (number) => [`Document ${number + 1}`, documents[number][0]].filter(Boolean).join(": ");

  function showPassages() {
    const { claim, passages } = cards[at];
    const shown = passages.map(([number, text]) => {
      const line = text.replace(/([.!?:])\n+/g, "$1 ").replace(/\n+/g, " · ");
      const words = element("span", "prose", ...withSharedWords(line, claim));
      const passage = element("button", "passage", words, element("small", "quiet", titleOf(number)));
      passage.title = "Show this passage in its document";
      passage.onclick = () => showSources(true, [number, text]);
      return passage;
    });
    if (!shown.length) shown.push(element("p", "quiet", "No passage shares a word with this claim."));
    part.texts.replaceChildren(...shown);
  }

  function showDocuments([markedNumber, marked] = []) {
    part.texts.replaceChildren(...cards[at].documents.flatMap((number) => {
      const text = documents[number][1], start = number === markedNumber ? text.indexOf(marked) : -1;
      const pieces = start < 0 ? [text] : [text.slice(0, start), element("mark", "", marked), text.slice(start + marked.length)];
      return [element("h4", "", titleOf(number)), element("p", "prose", ...pieces)];
    }));
  }

  function showSources(whole, passage) {
    showsDocuments = whole;
    whole ? showDocuments(passage) : showPassages();
    button.passages.ariaPressed = !whole;
    button.documents.ariaPressed = whole;
    // Side by side, each half scrolls by itself. On a narrow screen they scroll together.
    const scroller = getComputedStyle(part.sources).overflowY === "auto" ? part.sources : part.card;
    const mark = part.texts.querySelector("mark");
    part.sources.scrollTop = 0;
    if (mark) scroller.scrollTop += mark.getBoundingClientRect().top - scroller.getBoundingClientRect().top - 120;
    if (isPage || root.matches(":focus-within") || mark) part.sources.focus({ preventScroll: true });
  }

  function showCard() {
    const { claim, claim_type, context, question, votes } = cards[at];
    part.type.textContent = claim_type;
    part.claim.textContent = claim;
    part.question.textContent = question;
    part.votes.textContent = votes.said_yes ? `Yes: ${votes.said_yes}. No: ${votes.said_no}.` : "";
    const missing = element("span", "quiet", "The claim could not be found in its report.");
    part.context.replaceChildren(...(context ? [context[0], element("mark", "", context[1]), context[2]] : [missing]));
    part.whenYes.textContent = `${rule.yes} ${rule[claim_type]}`;
    part.card.scrollTop = part.report.scrollTop = 0;
    part.context.scrollTop = (part.context.querySelector("mark")?.offsetTop ?? 0) - 48; // it scrolls on a phone
    showSources(false);
  }

  function showProgress() {
    const given = answers(), done = cards.filter(({ item }) => item in given).length, { problem } = model.get("stored");
    const isCard = Boolean(annotator) && at < cards.length, answer = given[cards[at]?.item];
    const kept = Object.keys(unsent).length ? "not stored yet" : isPage ? "kept in this browser" : "stored";
    root.dataset.view = !annotator ? "start" : isCard ? "card" : "end";
    part.count.textContent = !annotator ? "Label claims" : isCard ? `Claim ${at + 1} of ${cards.length}` : "Finished";
    Object.assign(part.progress, { max: cards.length, value: done });
    part.status.textContent = `${done} labelled${done ? `, ${kept}` : ""}`;
    part.problem.textContent = problem;
    button.rename.textContent = annotator;
    button.yes.ariaPressed = answer === true;
    button.no.ariaPressed = answer === false;
    button.back.disabled = at === 0;
    button.forward.disabled = answer === undefined;
    root.querySelector("header [data-do=save]").hidden = part.finish.hidden = !isPage && !problem;
  }

  // There is no skipping: a part of the sample is only random if nobody chose it.
  function go(to) {
    if (isPage || root.matches(":focus-within")) root.focus({ preventScroll: true }); // the focused part may be about to go
    at = Math.max(0, Math.min(to, firstOpen()));
    showProgress();
    if (at < cards.length) showCard();
  }

  function answer(adopted) {
    if (at === cards.length) return;
    unsent[cards[at].item] = adopted;
    model.send({ annotator, answers: { ...unsent } });
    go(at + 1);
  }

  const actions = {
    yes: () => answer(true),
    no: () => answer(false),
    back: () => go(at - 1),
    forward: () => go(at + 1),
    passages: () => showSources(false),
    documents: () => showSources(true),
    toggle: () => at < cards.length && showSources(!showsDocuments),
    save() {
      const file = `${deckName}_${annotator.replace(/[^\p{L}\p{N}]+/gu, "_")}.csv`;
      download(file, csvOf(cards, answers(), annotator));
    },
    rename() {
      nameField.value = annotator;
      annotator = "";
      showProgress();
      nameField.select();
    },
  };

  // The host has answered: with a person's earlier answers, or to confirm new ones.
  let awaited = false, owner = ""; // whether a name has been sent, and whose answers the host last gave
  function hostChanged() {
    const stored = model.get("stored");
    if (stored.annotator !== owner) unsent = {};
    unsent = Object.fromEntries(Object.entries(unsent).filter(([item, adopted]) => stored.answers[item] !== adopted));
    if (stored.annotator === owner && !awaited) return showProgress();
    annotator = owner = stored.annotator;
    awaited = false;
    annotator ? go(firstOpen()) : showProgress();
  }

  part.start.onsubmit = (event) => {
    event.preventDefault();
    const name = nameField.value.trim().replace(/\s+/g, " ");
    awaited = true;
    name === owner ? hostChanged() : model.send({ annotator: name, answers: {} });
  };
  nameField.onkeydown = (event) => {
    if (event.key !== "Enter" || event.isComposing) return;
    event.preventDefault();
    part.start.requestSubmit(); // in JupyterLab, Enter alone doesn't submit a form
  };
  root.onclick = (event) => actions[event.target.closest("[data-do]")?.dataset.do]?.();
  (isPage ? document : root).addEventListener("keydown", (event) => {
    const action = actions[KEYS[event.key.toLowerCase()]];
    if (!action || !annotator || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    event.stopPropagation();
    if (!event.repeat) action(); // a key that is held down must not label claims unseen
  });

  part.size.textContent = `${cards.length} claim${cards.length === 1 ? "" : "s"}`;
  part.whenNo.textContent = rule.no;
  part.next.textContent = isPage
    ? "Save your answers, and send the file to whoever gave you this page. They read it with “prism-nb review --labels”."
    : "Your answers go to the output folder, so corrected_scores() uses them. Another seed gives you further claims.";
  model.on("change:stored", hostChanged);
  hostChanged();
  if (isPage && !annotator) nameField.focus();
  return () => model.off("change:stored", hostChanged);
}

export default { render };
