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

// ---- A form's fields live in the address, so that a view survives Back and can be shared.

function readAddress(form) {
  const given = new URLSearchParams(location.search);
  for (const field of all("[name]", form)) {
    field.value = given.get(field.name) ?? "";
    if (field.selectedIndex < 0) field.selectedIndex = 0;
  }
}

function writeAddress(form) {
  const query = String(new URLSearchParams([...new FormData(form)].filter(([, value]) => value)));
  // A page inside a notebook has no address to change.
  if (location.protocol !== "about:") history.replaceState(null, "", location.pathname + (query && `?${query}`));
}

// A printout has no menus, so it says in words what they leave out.
function sayWhatIsLeftOut(form, shown, total, things) {
  const chosen = all("select, [type=search]", form).filter((field) => field.value);
  const names = chosen.map((field) => field.selectedOptions?.[0].dataset.name ?? `“${field.value}”`);
  const notice = document.getElementById("filtered");
  notice.textContent = `Filtered by ${names.join("; ")}: this printout has ${shown} of the ${total} ${things}.`;
  notice.hidden = shown === total;
}

// ---- The list of runs

const FIRST_RUNS = 10;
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

function setUpRuns(table, form) {
  const rows = [...table.tBodies[0].rows];
  const headings = all("th", table);
  const menus = all("select", form);
  const { search, sort, show } = form.elements;
  const more = make("button", { className: "more", onclick: () => change(show, "all") });

  function matches(row) {
    const levels = row.dataset.levels.split(" ").map(Number);
    const text = [...row.cells].slice(0, FIRST_NUMBER_COLUMN).map((cell) => cell.textContent).join(" ").toLowerCase();
    const words = search.value.toLowerCase().split(/\s+/);
    return words.every((word) => text.includes(word)) && menus.every((menu, n) => [0, levels[n]].includes(menu.selectedIndex));
  }

  function arrange() {
    const [, minus, name] = (sort.value || "-prism").match(/^(-?)([^]*)/);
    const heading = headings.find((each) => each.dataset.name === name);
    if (!heading) return;
    for (const each of headings) each.ariaSort = each !== heading ? null : minus ? "descending" : "ascending";
    for (const row of sortedBy(rows, heading.cellIndex, minus)) table.tBodies[0].append(row);
  }

  function filter() {
    const limit = show.value ? Infinity : FIRST_RUNS;
    let count = 0;
    for (const row of table.tBodies[0].rows) {
      row.hidden = !matches(row);
      row.classList.toggle("further", !row.hidden && ++count > limit);
    }
    form.querySelector("output").textContent = `${count} of ${rows.length} runs match`;
    Object.assign(more, { hidden: count <= limit, textContent: `Show all ${count} runs` });
    sayWhatIsLeftOut(form, count, rows.length, "runs");
  }

  function change(field, value) {
    field.value = value;
    writeAddress(form);
    if (field === sort) arrange();
    filter();
  }

  function sortBy(heading) {
    const descending = heading.ariaSort ? heading.ariaSort === "ascending" : heading.cellIndex >= FIRST_NUMBER_COLUMN;
    change(sort, (descending ? "-" : "") + heading.dataset.name);
  }

  for (const heading of headings) heading.append(make("button", { onclick: () => sortBy(heading) }, ...heading.childNodes));
  Object.assign(form, { hidden: false, onsubmit: () => false, oninput: ({ target }) => change(target, target.value) });
  table.parentElement.after(more);
  readAddress(form);
  arrange();
  filter();
}

// ---- The claims of one run. A note has its verdict and its type as classes, and a menu's values are such classes.

// Show a note, with `words` at the top if both fit. `scrollIntoView` would scroll a notebook around the page as well.
function bringIntoView(note, words) {
  const top = parseFloat(getComputedStyle(document.documentElement).scrollPaddingTop);
  const box = note.getBoundingClientRect();
  const wanted = words ? words.getBoundingClientRect().top - top : 0;
  scrollBy(0, Math.min(Math.max(wanted, box.bottom + 16 - innerHeight), box.top - top));
}

function setUpClaims(report, form) {
  const notes = all("aside details", report);
  const menus = all("select", form);
  const ticks = notes.map((note) =>
    make("span", { className: note.className, title: note.firstChild.textContent, onclick: () => visit(note) }),
  );
  const having = (classes) => notes.filter((note) => classes.every((name) => !name || note.classList.contains(name)));
  let shown, current;

  function choose(note) {
    if (current?.matches(".absent")) current.open = false;
    current = note;
    light(note?.id);
    if (note) note.open = true;
    ticks[notes.indexOf(note)]?.classList.add("current");
    const count = `${shown.length} claim${shown.length === 1 ? "" : "s"}`;
    form.querySelector("output").textContent = note ? `${shown.indexOf(note) + 1} of ${shown.length}` : count;
  }

  function visit(note) {
    choose(note);
    if (note) bringIntoView(note, marksOf(note.id)[0] ?? note);
  }

  function step(by) {
    const place = shown.indexOf(current);
    visit(shown.at(place < 0 ? Math.min(by, 0) : (place + by) % shown.length));
    return current;
  }

  function filter() {
    shown = having(menus.map((menu) => menu.value));
    notes.forEach((note, n) => {
      note.hidden = !shown.includes(note);
      for (const element of [...marksOf(note.id), ticks[n]]) element.classList.toggle("off", note.hidden);
    });
    for (const option of all("option", form)) {
      const count = having(menus.map((menu) => (menu.contains(option) ? option : menu).value)).length;
      option.textContent = `${option.dataset.name} (${count})`;
    }
    sayWhatIsLeftOut(form, shown.length, notes.length, "judged claims. The others have no mark and no note");
    choose();
  }

  function reveal(note) {
    if (!notes.includes(note)) return;
    if (note.hidden) {
      form.reset();
      writeAddress(form);
      filter();
    }
    visit(note);
  }

  form.querySelector(".strip").append(...ticks);
  for (const button of all("button", form)) button.onclick = () => step(Number(button.value));
  Object.assign(form, { hidden: false, onchange: () => (writeAddress(form), filter(), visit(shown[0])) });
  report.onclick = ({ target }) => {
    const note = target.matches("mark") && shown.find(({ id }) => target.classList.contains(id));
    if (!note || !getSelection().isCollapsed) return;
    choose(note);
    bringIntoView(note);
  };
  readAddress(form);
  filter();
  return { step, reveal };
}

// ---- Every page

const [runFilters, claimFilters] = ["run-filters", "claim-filters"].map((id) => document.getElementById(id));
if (runFilters) setUpRuns(document.getElementById("run-list"), runFilters);
const claims = claimFilters && setUpClaims(document.getElementById("report"), claimFilters);

function followAddress() {
  const target = document.getElementById(location.hash.slice(1) || null);
  if (!target) return;
  light(target.id);
  if (target.matches("details")) target.open = true;
  claims?.reveal(target);
}
addEventListener("hashchange", followAddress);
addEventListener("load", followAddress);

addEventListener("keydown", (event) => {
  const by = { j: 1, k: -1 }[event.key.toLowerCase()];
  if (!by || event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input")) return;
  if (event.shiftKey) document.querySelector(by > 0 ? "a[rel=next]" : "a[rel=prev]")?.click();
  else claims?.step(by)?.querySelector("summary").focus({ preventScroll: true });
});
