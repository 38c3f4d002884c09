// The inbox: all that waits for a person, the longest wait first.

import { get, getCase, watch } from "./api.js";
import { Cards, setAside } from "./cards.js";
import { button, el, fill } from "./dom.js";

const PAGE = 20;
const MOST = 1000;

export function showCount(count) {
  const badge = document.querySelector("#count");
  badge.textContent = count.toLocaleString("en");
  badge.hidden = !count;
}

export function inbox(signal) {
  let limit = PAGE;
  let troubled = "";
  let looking = Promise.resolve();
  const lengths = new Map();
  // One look follows another, so that an old answer never lands after a newer one.
  const refresh = () => (looking = looking.catch(() => {}).then(look));
  const cards = new Cards(refresh);
  const aside = el("div.cards");
  const summary = el("p.note", { role: "status" });
  const empty = el("div.empty", { hidden: true }, el("h2", "Nothing is waiting"), el("p", "Approvals, questions and writes in doubt appear here as they come."));
  const more = button("Show more", () => {
    limit = Math.min(MOST, limit + PAGE);
    refresh();
  });
  more.hidden = true;

  async function look() {
    const { count, runs } = await get(`ui/inbox?limit=${limit}`);
    const listed = new Map(runs.filter((run) => run.state).map((run) => [run.id, run.length]));
    for (const id of new Set([...listed.keys(), ...cards.open])) {
      if (listed.has(id) && listed.get(id) === lengths.get(id)) continue;
      try {
        const found = await getCase(id, lengths.get(id));
        if (found) cards.update(id, found);
        if (found) lengths.set(id, found.length);
      } catch (error) {
        if (error.status !== 404) throw error;
        cards.update(id, null);
      }
    }
    const stuck = runs.filter((run) => run.set_aside);
    const state = JSON.stringify(stuck.map((run) => [run.id, run.set_aside]));
    if (state !== troubled) fill(aside, stuck.map((run) => setAside(run, refresh)));
    troubled = state;
    const text = count === 1 ? "1 run waits." : `${count.toLocaleString("en")} runs wait, the longest wait first.`;
    if (summary.textContent !== text) fill(summary, count > 0 && text);
    showCount(count);
    empty.hidden = count > 0;
    more.hidden = count <= limit || limit === MOST;
  }

  watch(signal, refresh);
  return [el("div.heading", el("h1", "Inbox"), summary), cards.element, aside, empty, more];
}
