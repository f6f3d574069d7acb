// Sorting, filtering and stepping through claims. Every page reads without it, and it never turns text into markup.
"use strict";

const all = (selector, within = document) => [...within.querySelectorAll(selector)];

function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

// The marks of a claim have its id as a class.
const marksOf = (id) => [...document.getElementsByClassName(id)];

function light(id) {
  for (const element of all(".current")) element.classList.remove("current");
  for (const element of [...marksOf(id), document.getElementById(id)]) element?.classList.add("current");
}

// ---- The list of runs

const FIRST_RUNS = 20;
const FIRST_NUMBER_COLUMN = 3;
const byName = new Intl.Collator("en", { numeric: true }).compare;

function sortedBy(rows, column, descending) {
  const sign = descending ? -1 : 1;
  const text = (row) => row.cells[column].textContent;
  if (column < FIRST_NUMBER_COLUMN) return [...rows].sort((a, b) => sign * byName(text(a), text(b)));
  const number = (row) => parseFloat(text(row));
  // An undefined score is not the lowest one, so it comes last in both directions.
  return [...rows].sort((a, b) => isNaN(number(a)) - isNaN(number(b)) || sign * (number(a) - number(b)));
}

function setUpRuns(table, filters) {
  const original = [...table.tBodies[0].rows];
  const search = filters.querySelector("input");
  const selects = all("select", filters);
  const more = make("button", { className: "more", onclick: () => ((limit = Infinity), show()) });
  let limit = FIRST_RUNS;

  function matches(row) {
    const levels = row.dataset.levels.split(" ");
    const text = [...row.cells].slice(0, FIRST_NUMBER_COLUMN).map((cell) => cell.textContent).join(" ").toLowerCase();
    const words = search.value.toLowerCase().split(/\s+/);
    return words.every((word) => text.includes(word)) && selects.every(({ value }, n) => !value || value === levels[n]);
  }

  function show() {
    let count = 0;
    for (const row of table.tBodies[0].rows) {
      row.hidden = !matches(row);
      row.classList.toggle("further", !row.hidden && ++count > limit);
    }
    filters.querySelector("output").textContent = `${count} of ${original.length} runs match`;
    Object.assign(more, { hidden: count <= limit, textContent: `Show all ${count} runs` });
  }

  function sort(heading) {
    const column = heading.cellIndex;
    const descending = heading.ariaSort ? heading.ariaSort === "ascending" : column >= FIRST_NUMBER_COLUMN;
    for (const other of all("th", table)) other.ariaSort = null;
    heading.ariaSort = descending ? "descending" : "ascending";
    for (const row of sortedBy(original, column, descending)) table.tBodies[0].append(row);
    show();
  }

  for (const heading of all("th", table)) {
    heading.append(make("button", { onclick: () => sort(heading) }, ...heading.childNodes));
  }
  Object.assign(filters, { hidden: false, oninput: show });
  table.parentElement.after(more);
  show();
}

// ---- The claims of one run

const VERDICTS = {
  "All verdicts": "*",
  Infected: ":not(.absent)",
  "Explicit match": ".explicit",
  "Implicit match": ".implicit",
  "No match": ".absent",
};
const typeOf = (note) => note.querySelector("i").textContent;

// A menu of the `tests` that some note passes. Its `test` is the chosen one.
function menu(label, notes, tests) {
  const select = make("select", { ariaLabel: label });
  for (const [name, test] of Object.entries(tests)) {
    const count = notes.filter(test).length;
    if (count) select.append(new Option(`${name} (${count})`, name));
  }
  return Object.assign(select, { test: (note) => tests[select.value](note) });
}

function claimMenus(notes) {
  const verdicts = Object.entries(VERDICTS).map(([name, selector]) => [name, (note) => note.matches(selector)]);
  const types = notes.map(typeOf).sort().map((name) => [name, (note) => typeOf(note) === name]);
  return [
    menu("Verdict", notes, Object.fromEntries(verdicts)),
    menu("Claim type", notes, { "All types": () => true, ...Object.fromEntries(types) }),
  ];
}

// Show a note, with `words` at the top if both fit. `scrollIntoView` would scroll a notebook around the page as well.
function bringIntoView(note, words) {
  const top = parseFloat(getComputedStyle(document.documentElement).scrollPaddingTop);
  const box = note.getBoundingClientRect();
  const wanted = words ? words.getBoundingClientRect().top - top : 0;
  scrollBy(0, Math.min(Math.max(wanted, box.bottom + 16 - innerHeight), box.top - top));
}

function setUpClaims(report, notes) {
  const menus = claimMenus(notes);
  const position = make("output", { ariaLive: "polite" });
  const ticks = notes.map((note) =>
    make("span", { className: note.className, title: note.firstChild.textContent, onclick: () => go(note) }),
  );
  const shown = () => notes.filter((note) => !note.hidden);
  let current;

  function choose(note) {
    if (current?.matches(".absent")) current.open = false;
    current = note;
    light(note?.id);
    if (note) note.open = true;
    ticks[notes.indexOf(note)]?.classList.add("current");
    const count = shown().length;
    position.textContent = note ? `${shown().indexOf(note) + 1} of ${count}` : `${count} claim${count === 1 ? "" : "s"}`;
  }

  function go(note) {
    choose(note);
    if (note) bringIntoView(note, marksOf(note.id)[0] ?? note);
  }

  function step(by) {
    const place = shown().indexOf(current);
    go(shown().at(place < 0 ? Math.min(by, 0) : (place + by) % shown().length));
  }

  function filter() {
    notes.forEach((note, n) => {
      note.hidden = !menus.every((each) => each.test(note));
      for (const element of [...marksOf(note.id), ticks[n]]) element.classList.toggle("off", note.hidden);
    });
    go(shown()[0]);
  }

  function reveal(note) {
    if (!notes.includes(note)) return;
    if (note.hidden) {
      for (const each of menus) each.selectedIndex = 0;
      filter();
    }
    go(note);
  }

  const button = (label, key, by) => make("button", { onclick: () => step(by) }, label, make("kbd", {}, key));
  const steps = make("div", { className: "steps" }, button("Previous", "k", -1), position, button("Next", "j", 1));
  const strip = make("div", { className: "strip", ariaHidden: "true" }, ...ticks);
  report.prepend(make("div", { className: "controls", onchange: filter }, ...menus, strip, steps));
  report.onclick = ({ target }) => {
    const note = target.matches("mark") && notes.find(({ id }) => target.classList.contains(id));
    if (!note || note.hidden || !getSelection().isCollapsed) return;
    choose(note);
    bringIntoView(note);
  };
  choose();
  return { step, reveal };
}

// ---- Every page

const runList = document.getElementById("run-list");
if (runList) setUpRuns(runList, document.getElementById("run-filters"));

const claimNotes = all("#report details");
const claims = claimNotes.length ? setUpClaims(document.getElementById("report"), claimNotes) : null;

function followAddress() {
  const id = location.hash.slice(1);
  if (!id) return;
  light(id);
  claims?.reveal(document.getElementById(id));
}
addEventListener("hashchange", followAddress);
addEventListener("load", followAddress);

addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input")) return;
  const by = { j: 1, k: -1 }[event.key.toLowerCase()];
  if (by && event.shiftKey) document.querySelector(by > 0 ? "a[rel=next]" : "a[rel=prev]")?.click();
  else if (by) claims?.step(by);
});

// A table that scrolls sideways can be scrolled by keyboard.
for (const frame of all(".scroll")) if (frame.scrollWidth > frame.clientWidth) frame.tabIndex = 0;
