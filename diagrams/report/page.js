
// Choosing a step, and narrowing the timeline.

const all = (selector) => [...document.querySelectorAll(selector)];
const byId = (id) => document.getElementById(id);
const rows = all("#timeline .step");
const details = all("template");
const phases = all("#phases .card");
const cardOf = new Map();
let current = 0;
let found = []; // For each step, this holds what the search found in it.

const listed = () => [...rows.keys()].filter((number) => !rows[number].hidden);
const previous = () => listed().findLast((number) => number < current);
const next = () => listed().find((number) => number > current);

function show(number) {
  if (!rows[number]) return;
  rows[current].removeAttribute("aria-current");
  rows[current].tabIndex = -1;
  current = number;
  const row = rows[current];
  const { state, edge, call, phase } = row.dataset;
  row.setAttribute("aria-current", "step");
  row.tabIndex = 0;
  for (let fold = row; (fold = fold.parentElement.closest("details")); ) fold.open = true;

  for (const lit of all(".now")) lit.classList.remove("now");
  cardOf.get(call)?.classList.add("now");
  phases.find((card) => card.dataset.name === phase)?.classList.add("now");
  const lit = `#path [data-state="${state}"], #path [data-edge="${edge}"], .arrow[data-step="${current}"]`;
  for (const part of all(lit)) part.classList.add("now");

  const detail = details[current].content.cloneNode(true);
  if (found[current]?.count) detail.querySelector("dl").prepend(excerpts(found[current]));
  byId("detail").replaceChildren(detail);
  byId("detail").scrollTop = 0;
  byId("position").textContent = `Step ${current + 1} of ${rows.length}`;
  byId("previous").classList.toggle("spent", previous() === undefined);
  byId("next").classList.toggle("spent", next() === undefined);

  // scrollIntoView would move the page too, away from the picture being watched.
  const list = byId("timeline");
  const highest = row.offsetTop - row.offsetHeight;
  const lowest = row.offsetTop + 2 * row.offsetHeight - list.clientHeight;
  list.scrollTop = Math.min(row.offsetTop, Math.max(lowest, Math.min(highest, list.scrollTop)));
  if (list.contains(document.activeElement)) {
    // The keyboard's focus must stay in sight, so here the page moves if it has to.
    row.focus({ preventScroll: true });
    row.scrollIntoView({ block: "nearest" });
  }
}

// The address holds the step, so that a reload or a link comes back to it.
function choose(number) {
  show(number);
  try {
    history.replaceState(null, "", `${location.href.split("#")[0]}#step-${current + 1}`);
  } catch {
    // A page in a sandboxed frame may not change its address.
  }
}

function showAddressed() {
  const number = location.hash.match(/^#step-(\d+)$/)?.[1] - 1;
  show(rows[number] ? number : Number(byId("timeline").dataset.opening));
}

function reveal(number) {
  if (!rows[number]) return;
  choose(number);
  byId("detail").scrollIntoView({ block: "nearest" });
  if (rows[number] === document.activeElement) rows[number].scrollIntoView({ block: "nearest" });
}

async function narrow() {
  const query = byId("search").value;
  const hits = query.trim() ? await search(query.trim(), rows, details) : [];
  if (query !== byId("search").value) return;
  found = hits;
  const failures = byId("failures").checked;
  rows.forEach((row, number) => {
    const failed = row.matches(".failed, .retried, .denied");
    row.hidden = found[number]?.count === 0 || (failures && !failed);
  });
  const narrowed = failures || found.length > 0;
  const kept = listed();
  byId("timeline").classList.toggle("narrowed", narrowed);
  for (const fold of all("#timeline details")) fold.open = narrowed;
  const counts = kept.map((number) => found[number]?.count ?? 0);
  const total = counts.reduce((sum, count) => sum + count, 0);
  const least = counts.some((count) => count > HITS_COUNTED) ? "at least " : "";
  const hitsSaid = total > 1 ? `, ${least}${total} hits` : "";
  byId("matches").textContent = narrowed ? `${kept.length} of ${rows.length} steps${hitsSaid}` : "";
  choose(kept.includes(current) ? current : (kept[0] ?? current));
}

for (const card of all("[data-calls]")) {
  const calls = card.dataset.calls.split(" ");
  for (const call of calls) cardOf.set(call, card);
  card.onclick = () => reveal(rows.findLastIndex((row) => row.dataset.call === calls[0]));
}
for (const card of phases) {
  card.onclick = () => reveal(rows.findIndex((row) => row.dataset.phase === card.dataset.name));
}
for (const arrow of all(".arrow")) arrow.onclick = () => reveal(Number(arrow.dataset.step));
rows.forEach((row, number) => (row.onclick = () => reveal(number)));
byId("previous").onclick = () => choose(previous());
byId("next").onclick = () => choose(next());
byId("search").oninput = byId("failures").onchange = narrow;
byId("search").onkeydown = (event) => {
  if (event.key === "Enter") choose(next() ?? listed()[0]);
};
window.onhashchange = showAddressed;

document.onkeydown = (event) => {
  if (event.altKey || event.ctrlKey || event.metaKey || event.shiftKey) return;
  if (event.target.closest("#search, #detail, .value")) return;
  // Outside the timeline, every key still scrolls the page.
  const inList = byId("timeline").contains(event.target);
  const ends = { Home: () => listed()[0], End: () => listed().at(-1) };
  const listKeys = inList ? { ArrowUp: previous, ArrowDown: next, ...ends } : {};
  const target = { ArrowLeft: previous, ArrowRight: next, ...listKeys }[event.key];
  if (!target) return;
  if (inList) event.preventDefault();
  choose(target());
};

showAddressed();
