// The list of runs, with filters and the workflow's diagram.

import { get, parse } from "./api.js";
import { button, chip, el, fill, form, labelled, options, runLink, tags, time } from "./dom.js";

const PAGE = 50;
const STATES = ["awaiting_model", "executing_tools", "retrying", "done", "exhausted"];
const WAITS = {
  true: "a person", approval: "an approval", unknown_outcome: "an unknown outcome",
  question: "an answer", signal: "a signal", timer: "a timer",
};

export function standing({ state, waits, set_aside, exhausted_reason }) {
  if (set_aside) return chip("set aside", "failed");
  if (waits.some(({ kind }) => kind !== "signal" && kind !== "timer")) return chip("needs a person", "held");
  if (state === "exhausted") return chip(exhausted_reason ? `exhausted: ${exhausted_reason}` : state, "failed");
  if (state === "done") return chip(state, "ok");
  return waits.length ? chip("waiting") : chip(state.replace("_", " "), "taken");
}

export const waitsOf = ({ waits }) =>
  waits.map(({ kind, name, due }) =>
    el("div", kind.replace("_", " "), kind !== "timer" && kind !== "question" && `: ${name}`, due && [", due ", time(due)]));

export function runs(signal, engine, address) {
  const chosen = new URLSearchParams(address);
  const controls = {
    state: el("select", options(STATES, "any")),
    phase: el("select", options(engine.phases, "any")),
    waiting: el("select", options([], "any"), Object.entries(WAITS).map(([value, text]) => el("option", { value }, text))),
    metadata: el("input", { type: "search", placeholder: "customer=ada" }),
  };
  const rows = el("tbody");
  const none = el("p.empty", { hidden: true }, "No run matches.");
  const picture = el("section.panel", { hidden: true });
  const more = button("Show more", () => list(query, last));
  let query, last;

  async function list(asked, after) {
    const { runs } = await get(`runs?${asked}&limit=${PAGE}${after ? `&after=${encodeURIComponent(after)}` : ""}`);
    if (asked !== query) return;
    if (!after) fill(rows);
    rows.append(...runs.map(row));
    last = runs.at(-1)?.id;
    more.hidden = runs.length < PAGE;
    none.hidden = rows.children.length > 0;
  }

  async function draw(asked) {
    const drawn = await get(`ui/diagram?${asked}`);
    if (!drawn || asked !== query) return;
    const figure = el("div");
    figure.innerHTML = drawn.html; // The report's renderer has escaped all the text in this.
    fill(picture, el("h2", "Workflow"), drawn.latest && el("p.note", `The counts are of the latest ${drawn.latest} runs that match.`), figure);
    picture.hidden = false;
  }

  async function apply() {
    const given = Object.entries(controls).map(([key, control]) => [key, control.value.trim()]).filter(([, value]) => value);
    if (!signal.aborted) history.replaceState(null, "", given.length ? `#runs/${new URLSearchParams(given)}` : "#runs");
    query = new URLSearchParams(given.map(([key, value]) => [key, key === "metadata" ? entry(value) : value]));
    await list(query);
    draw(query);
  }

  const filters = form(apply, el("div.filters",
    labelled("State", controls.state), engine.phases.length > 0 && labelled("Phase", controls.phase),
    labelled("Waits for", controls.waiting), labelled("Metadata", controls.metadata), el("button", "Search")));
  for (const [key, control] of Object.entries(controls)) {
    control.value = chosen.get(key) ?? "";
    if (key !== "metadata") control.onchange = () => filters.requestSubmit();
  }
  more.hidden = true;
  queueMicrotask(() => filters.requestSubmit());
  const head = el("thead", el("tr", ["Run", "State", "Phase", "Waits for", "Updated"].map((each) => el("th", each))));
  return [
    el("div.heading", el("h1", "Runs")),
    el("div.beside", el("section.panel", filters, el("table", head, rows), none, more), picture),
  ];
}

// Reads "customer=ada" or "table=4". A value that could be JSON is text only if it is in quotes.
function entry(text) {
  const [, key, value] = text.match(/^(.+?)\s*=\s*(.*)$/) ?? [];
  if (!key) throw new Error("Write the metadata as a name and a value, such as customer=ada.");
  try {
    return JSON.stringify({ [key]: parse(value) });
  } catch {
    return JSON.stringify({ [key]: value });
  }
}

const row = (run) =>
  el("tr",
    el("td.id", runLink(run.id), el("div.tags", tags(run.metadata))),
    el("td", standing(run)), el("td", run.phase), el("td", waitsOf(run)), el("td.note", time(run.updated)));
