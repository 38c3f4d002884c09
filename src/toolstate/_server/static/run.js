// One run: what waits in it, what an operator can do to it, and its report.

import { call, get, getCase, name, newKey, parse, pathOf, watch } from "./api.js";
import { Cards } from "./cards.js";
import { button, chip, el, fill, form, labelled, options } from "./dom.js";
import { standing } from "./runs.js";

export function run(signal, engine, address) {
  const id = decodeURIComponent(address);
  const path = pathOf(id);
  const facts = el("div.tags");
  const tools = el("div.buttons.end");
  const notice = el("div", { role: "status" });
  // The sandbox gives the report an origin of its own, so its script cannot reach the token.
  const frame = el("iframe", { title: "The run's report", sandbox: "allow-scripts", hidden: true });
  const cards = new Cards(refresh);
  const dialog = el("dialog");
  let found;

  async function look() {
    try {
      const fresh = await getCase(id, found?.length);
      if (!fresh || fresh.length < found?.length) return;
      const isFirst = !found;
      cards.update(id, (found = fresh));
      fill(facts, standing(found), found.phase && chip(`phase: ${found.phase}`));
      fill(tools, actions());
      if (isFirst) await report();
      else fill(notice, el("p.warning", "The run has changed since this report. ", button("Refresh", report)));
    } catch (error) {
      if (![404, 409, 500].includes(error.status)) throw error;
      if (error.status === 404) cards.update(id, null);
      if (error.status !== 500) fill(tools, error.status === 409 && button("Delete…", remove, "danger"));
      fill(notice, el("p.problem", error.message));
    }
  }

  async function report() {
    frame.srcdoc = (await get(`ui/reports/${encodeURIComponent(id)}`)).html;
    frame.hidden = false;
    fill(notice, found.set_aside && el("p.warning", `Set aside: ${found.set_aside}`));
  }

  async function refresh() {
    await look();
    await report();
  }

  function actions() {
    const isOpen = found.is_ours && found.exhausted_reason !== "cancelled";
    return [
      isOpen && (found.state === "exhausted" || found.set_aside) && button("Go on…", goOn),
      isOpen && button("Signal…", sendSignal),
      isOpen && engine.phases.length > 0 && button("Move…", move),
      isOpen && button("Cancel…", cancel, "danger"),
      button("Delete…", remove, "danger"),
    ];
  }

  function ask(title, effect, action, kind, ...controls) {
    const act = () => action().then(() => dialog.close());
    const buttons = el("div.buttons", el(`button.${kind}`, title), el("button.quiet", { type: "button", onclick: () => dialog.close(), autofocus: !controls.length }, "Back"));
    fill(dialog, el("h2", title), el("p", effect), form(act, controls, buttons)).ariaLabel = title;
    dialog.showModal();
  }

  const post = (route, body, key) => call("POST", `${path}/${route}`, body, key).then(refresh);

  function goOn() {
    ask("Go on", "The run gets a fresh budget, and tries again from where it stopped.", () => post("resume"), "primary");
  }

  function sendSignal() {
    const awaited = found.waits.find((wait) => wait.kind === "signal");
    const which = el("input", { required: true, value: awaited?.name });
    const data = el("textarea.json", { placeholder: "JSON, or nothing" });
    const key = newKey();
    const send = async () => post(`signals/${encodeURIComponent(which.value)}`, parse(data.value.trim() || "null"), key);
    ask("Send the signal", "If nothing waits for it yet, the run keeps it for later.", send, "primary", labelled("Name", which), labelled("Data", data));
  }

  function move() {
    const phase = el("select", { required: true }, options(engine.phases, "—"));
    const send = () => post("move", { phase: phase.value, by: name() });
    ask("Move the run", "Whatever waits now is cancelled. A move by hand passes no gate.", send, "primary", labelled("To the phase", phase));
  }

  function cancel() {
    const reason = el("input");
    const send = () => post("cancel", { reason: reason.value });
    ask("Cancel the run", "It ends for good, once its routines have cleaned up.", send, "destructive", labelled("Reason", reason));
  }

  function remove() {
    const send = () => call("DELETE", path).then(() => (location.hash = "#runs"));
    ask("Delete the run", "Its whole record is erased, and nothing that it did is undone.", send, "destructive");
  }

  watch(signal, look);
  return [el("div.heading", el("h1", "Run ", el("code", id)), facts, tools), cards.element, notice, frame, dialog];
}
