// A card for each thing that waits in a run. A card stays as it is while someone types in it.

import { call, getCase, name, pathOf } from "./api.js";
import { KINDS } from "./decisions.js";
import { button, chip, el, fill, form, runLink, tags, time } from "./dom.js";

const VERBS = { approve: "approved", deny: "denied", resolve: "settled" };
const SPEAKERS = { user: "User", assistant: "Assistant" };

export function conversation(lines) {
  return lines.map(({ by, text, result }) =>
    by === "tool"
      ? el("details.call", el("summary", text), el("pre", result))
      : el(`p.said.${by}`, { dir: "auto" }, el("span.unseen", `${SPEAKERS[by]}: `), text));
}

export class Cards {
  element = el("div.cards");
  #cards = new Map();

  // `changed` is called once a decision that was made here has been carried out.
  constructor(changed) {
    this.changed = changed;
  }

  // These are the ids of the runs that have a card on which nothing has been decided.
  get open() {
    return new Set([...this.#cards.values()].filter((card) => !card.isClosed).map((card) => card.run));
  }

  // `found` is the run's case, or null if the run is gone.
  update(run, found) {
    for (const card of this.#cards.values()) if (card.run === run) card.update(found);
    for (const item of found?.items ?? []) {
      const key = JSON.stringify([run, item.id]);
      if (this.#cards.has(key)) continue;
      this.#cards.set(key, new Card(run, found, item, this.changed));
      this.element.append(this.#cards.get(key).element);
    }
  }
}

class Card {
  isClosed = false;
  #sending = false;
  #talk = el("div.talk", { tabindex: 0, role: "group", "aria-label": "The conversation so far" });
  #outcome = el("div", { role: "status", tabindex: -1 });

  constructor(run, found, item, changed) {
    Object.assign(this, { run, item, changed });
    const kind = KINDS[item.reason];
    const title = item.reason === "question" ? (item.part_of.at(-1) ?? "Question") : item.tool;
    const around = item.part_of.filter((each) => each !== title);
    const link = !location.hash.startsWith("#run/") && [" · ", runLink(run, "Open run")];
    this.body = el("fieldset", { disabled: !found.is_ours }, kind.body(item, (decision) => this.#decide(decision)));
    this.element = el(`article.item.${kind.tone}`, { "aria-label": `${kind.word}: ${title}` },
      el("header",
        chip(kind.word, kind.tone), el("h2", title),
        around.length > 0 && el("span.note", `in ${around.join(" › ")}`),
        el("span.note.end", time(item.since), item.due && [" · lapses ", time(item.due)], link)),
      el("div.halves",
        el("div.context", el("div.tags", found.phase && chip(`phase: ${found.phase}`), tags(found.metadata)), this.#talk),
        el("div.deciding", this.body, !found.is_ours && el("p.note", "Another engine's server must decide this."), this.#outcome)));
    this.update(found);
  }

  update(found) {
    if (this.isClosed) return;
    if (found && found.length !== this.length) {
      this.length = found.length;
      const earlier = found.earlier > 0 && el("p.note", "The run's page has the earlier messages.");
      fill(this.#talk, el("div", earlier, conversation(found.conversation)));
    }
    const made = found?.decided[this.item.id];
    if (found?.items.some((each) => each.id === this.item.id)) return;
    if (!made) this.#close(found ? "This no longer waits: it has lapsed, or the run has moved on." : "This run has been deleted.");
    else if (this.#sending && made.decision === this.#sending && made.by === name()) this.#close(`You ${this.#verb(made)} this.`, true);
    else this.#close(`${made.by ?? "A colleague"} ${this.#verb(made)} this first.`);
  }

  #verb({ decision }) {
    return this.item.reason === "question" && decision === "resolve" ? "answered" : VERBS[decision];
  }

  // The server takes the same decision twice in silence, so the record is what tells who was first.
  async #decide(decision) {
    this.update(await getCase(this.run));
    if (this.isClosed) return;
    this.#sending = decision.decision;
    try {
      await call("POST", `${pathOf(this.run)}/decisions`, { id: this.item.id, by: name(), ...decision });
    } catch (error) {
      if (error.status < 500) this.#sending = false;
      this.update(await getCase(this.run));
      if (!this.isClosed) throw error;
    }
    this.update(await getCase(this.run));
    this.changed();
  }

  // A card that a colleague has closed keeps its height, so that no button moves under the pointer.
  #close(text, isOwn = false) {
    const hadFocus = isOwn || this.element.contains(document.activeElement);
    if (!isOwn) this.element.style.minHeight = `${this.element.offsetHeight}px`;
    this.isClosed = this.body.disabled = true;
    this.element.classList.add(isOwn ? "done" : "overtaken");
    fill(this.#outcome, el("p.verdict", el("span", text), button("Dismiss", () => this.#dismiss(), "quiet")));
    if (hadFocus) this.#outcome.focus({ preventScroll: true });
  }

  #dismiss() {
    (this.element.nextElementSibling?.querySelector("a") ?? document.querySelector("main")).focus();
    this.element.remove();
  }
}

// The card of a run that the workers have given up on.
export function setAside({ id, set_aside, metadata }, changed) {
  const retry = () => call("POST", `${pathOf(id)}/resume`).then(changed);
  return el("article.item.failed", { "aria-label": `Set aside: ${id}` },
    el("header", chip("Set aside", "failed"), el("h2", id), el("span.note.end", runLink(id, "Open run"))),
    el("div.deciding",
      el("div.tags", tags(metadata)),
      el("p", "This run kept failing, so the server has stopped trying it. Mend the cause, then try again."),
      el("pre.warning", set_aside),
      form(retry, el("div.buttons", el("button.primary", "Try again")))));
}
