"use strict";
// Text from targets reaches the page only as text nodes.

const FIRST_ROWS = 50;
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const tableBody = document.querySelector("#targets tbody");
const collator = new Intl.Collator(undefined, { numeric: true });
const rows = Array.from(tableBody.rows, (element, index) => ({
  element,
  name: element.dataset.target,
  state: data.states[data.targets[index]],
  words: [...Array.from(element.cells, (cell) => cell.textContent), element.dataset.groups].join(" ").toLowerCase(),
}));
let showAll = false;

function filterRows() {
  const words = byId("filter").value.toLowerCase().split(/\s+/);
  const status = byId("status").value;
  let matches = 0;
  for (const row of rows) {
    const marks = row.element.dataset;
    const hasStatus = !status || (status === "changed" ? "changed" in marks : marks.status === status);
    const wanted = hasStatus && words.every((word) => row.words.includes(word));
    matches += wanted;
    row.element.hidden = !wanted || (!showAll && matches > FIRST_ROWS);
  }
  byId("shown").value = `${matches.toLocaleString("en")} of ${rows.length.toLocaleString("en")}`;
  byId("all").hidden = showAll || matches <= FIRST_ROWS;
}

function sortRows(heading) {
  const direction = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  for (const other of heading.parentElement.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", direction > 0 ? "ascending" : "descending");
  for (const row of rows) {
    const cell = row.element.cells[heading.cellIndex];
    row.order = cell.dataset.order ?? cell.textContent;
  }
  rows.sort((a, b) => direction * collator.compare(a.order, b.order));
  tableBody.replaceChildren();
  for (const row of rows) tableBody.append(row.element);
  filterRows();
}

function make(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children);
  return element;
}

function showDetails(name) {
  const row = rows.find((each) => each.name === name);
  if (!row) return;
  const cards = Array.from(document.querySelectorAll("main [data-about]"))
    .filter((card) => card.dataset.about.split(" ").includes(name))
    .map((card) => Object.assign(card.cloneNode(true), { open: true }));
  let owner = null;
  const lines = row.state.map((index) => {
    const [key, value] = data.entries[index];
    const isPart = key.startsWith(`${owner}: `);
    if (!isPart) owner = key;
    const label = make("span", "", isPart ? key.slice(owner.length + 2) : key);
    return make("div", isPart ? "line part" : "line", label, make("span", "", value));
  });
  byId("details-title").replaceChildren(name, " ", row.element.querySelector(".pill").cloneNode(true));
  byId("details-body").replaceChildren(...cards, ...lines);
  byId("details").showModal();
  byId("details").scrollTop = 0;
}

document.addEventListener("click", ({ target }) => {
  const [heading, tile, about] = ["th", "[data-show]", "[data-target]"].map((selector) => target.closest(selector));
  if (heading) sortRows(heading);
  if (about) showDetails(about.dataset.target);
  if (tile) {
    byId("status").value = tile.dataset.show;
    filterRows();
  }
});
byId("filter").addEventListener("input", filterRows);
byId("status").addEventListener("change", filterRows);
byId("all").addEventListener("click", () => {
  showAll = true;
  filterRows();
});
byId("theme").addEventListener("click", () => {
  const root = document.documentElement.dataset;
  const isDark = root.theme ? root.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.theme = isDark ? "light" : "dark";
});

sortRows(document.querySelectorAll("#targets th")[1]);
