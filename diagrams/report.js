"use strict";
const all = (selector) => [...document.querySelectorAll(selector)];
const byId = (id) => document.getElementById(id);
const rows = all("#timeline .step");
const details = all("template");
const cardOf = new Map();
let current = 0;

function show(number) {
  if (!rows.length) return;
  rows[current].removeAttribute("aria-current");
  rows[current].tabIndex = -1;
  current = Math.max(0, Math.min(rows.length - 1, number));
  const row = rows[current];
  const { state, edge, call } = row.dataset;
  row.setAttribute("aria-current", "step");
  row.tabIndex = 0;
  row.closest("details")?.setAttribute("open", "");

  for (const lit of all(".now")) lit.classList.remove("now");
  cardOf.get(call)?.classList.add("now");
  const lit = `.path [data-state="${state}"], .path [data-edge="${edge}"], .arrow[data-step="${current}"]`;
  for (const part of all(lit)) part.classList.add("now");

  byId("detail").replaceChildren(details[current].content.cloneNode(true));
  byId("detail").scrollTop = 0;
  byId("position").textContent = `Step ${current + 1} of ${rows.length}`;
  byId("previous").classList.toggle("spent", current === 0);
  byId("next").classList.toggle("spent", current === rows.length - 1);

  // scrollIntoView would move the page too, away from the picture being watched.
  const list = byId("timeline");
  const highest = row.offsetTop - row.offsetHeight;
  const lowest = row.offsetTop + 2 * row.offsetHeight - list.clientHeight;
  list.scrollTop = Math.max(lowest, Math.min(highest, list.scrollTop));
  if (list.contains(document.activeElement)) row.focus({ preventScroll: true });
}

function jump(number) {
  show(number);
  byId("step").scrollIntoView({ block: "nearest" });
}

for (const card of all("[data-calls]")) {
  const calls = card.dataset.calls.split(" ");
  for (const call of calls) cardOf.set(call, card);
  card.onclick = () => {
    const last = rows.findLastIndex((row) => row.dataset.call === calls[0]);
    if (last >= 0) jump(last);
  };
}
for (const arrow of all(".arrow")) arrow.onclick = () => jump(Number(arrow.dataset.step));
rows.forEach((row, number) => (row.onclick = () => show(number)));
byId("previous").onclick = () => show(current - 1);
byId("next").onclick = () => show(current + 1);

document.onkeydown = (event) => {
  const target = {
    ArrowRight: current + 1,
    ArrowDown: current + 1,
    ArrowLeft: current - 1,
    ArrowUp: current - 1,
    Home: 0,
    End: rows.length - 1,
  }[event.key];
  if (target === undefined || event.altKey || event.ctrlKey || event.metaKey) return;
  // A long value that has the focus keeps the keys, so that it can be scrolled.
  if (event.target.closest("#detail, .value")) return;
  event.preventDefault();
  show(target);
};

show(0);
