// A chat to try the workflow in, as a user would, with the run's phase and form beside it.

import { call, getCase, newKey, parse, watch } from "./api.js";
import { conversation } from "./cards.js";
import { asText, button, chip, el, fill, form, labelled, runLink, values } from "./dom.js";
import { fields } from "./fields.js";
import { standing, waitsOf } from "./runs.js";

const KEPT = "toolstate.chat";

export function chat(signal, engine) {
  let talk = parse(sessionStorage.getItem(KEPT) ?? "null") ?? { lines: [] };
  let found, unanswered, drawnForm;
  const log = el("div", { role: "log" });
  const facts = el("div.stack");
  const formPanel = el("section.panel");
  const words = el("textarea", { rows: 1, required: true, dir: "auto", "aria-label": "Message", placeholder: "Write as a user would" });
  const metadata = el("textarea.json", { placeholder: '{"customer": "ada"}' });

  // A message that got no answer keeps its key, so sending it again cannot make it act twice.
  async function send(body, text) {
    if (!talk.handle && metadata.value.trim()) body.metadata = parse(metadata.value);
    if (unanswered?.text !== text) unanswered = { text, key: newKey() };
    const mine = talk;
    showLog({ by: "user", text }, { by: "assistant", text: "…" });
    try {
      const reply = await call("POST", talk.handle ? `chats/${talk.handle}` : "chats", body, unanswered.key);
      unanswered = null;
      if (mine !== talk) return;
      talk.lines.push({ by: "user", text }, { by: "assistant", text: reply.answer });
      sessionStorage.setItem(KEPT, JSON.stringify(Object.assign(talk, { id: reply.id, handle: reply.handle })));
    } finally {
      showLog();
    }
    await look();
  }

  function showLog(...coming) {
    const lines = [...talk.lines, ...coming];
    fill(log, conversation(lines), !lines.length && el("p.empty", "This is a real run: its tools are called, and it is kept in the store."));
  }

  async function look() {
    const { id } = talk;
    try {
      const fresh = id && (await getCase(id, found?.length));
      if (fresh && id === talk.id) showSide((found = fresh));
    } catch (error) {
      if (error.status !== 404) throw error;
      restart();
    }
  }

  function showSide() {
    if (!found) fill(facts, el("p.note", "It begins with your first message."), labelled("Metadata, if it needs any", metadata));
    else {
      fill(facts,
        el("div.tags", standing(found), found.phase && chip(`phase: ${found.phase}`, "taken")),
        found.waits.length > 0 && el("div", el("h3", "Waits for"), waitsOf(found)),
        found.data && el("div", el("h3", "Data"), values(found.data)),
        found.error && el("p.problem", found.error),
        runLink(found.id, "Open run"));
    }
    // The fields are drawn again only when the form has changed, since someone may be typing.
    const state = JSON.stringify(found?.form ?? null);
    if (state !== drawnForm) fill(formPanel, found?.form ? filling(found.form) : menu());
    drawnForm = state;
    formPanel.hidden = !found?.form && !engine.forms.length;
  }

  function menu() {
    const open = ({ value }) => send({ fill: { form: value } }, `[opens ${value}]`);
    return [el("h2", "Forms"), form(open, el("div.buttons", engine.forms.map((value) => el("button", { value }, value))))];
  }

  function filling({ tool, parameters, bound, missing, confirming, values: given }) {
    const properties = Object.entries(parameters.properties ?? {}).filter(([name]) => !bound.includes(name));
    const inputs = fields({ ...parameters, properties: Object.fromEntries(properties) }, given, { optional: true });
    const submit = (pressed) => {
      const changes = inputs.changes();
      const text = Object.entries(changes).map(([name, value]) => `${name}: ${asText(value)}`).join("\n");
      if (text) return send({ fill: { values: changes } }, text);
      if (pressed?.value === "agree") return send({ fill: { agree: confirming } }, "[agrees]");
      throw new Error("Change a field first.");
    };
    const agree = confirming && el("button.primary", { value: "agree" }, "Confirm");
    return [
      el("h2", `Form: ${tool}`),
      missing.length > 0 && el("p.note", `Still needed: ${missing.join(", ")}`),
      form(submit, inputs.element, el("div.buttons", el("button", "Send values"), agree)),
    ];
  }

  function restart() {
    sessionStorage.removeItem(KEPT);
    talk = { lines: [] };
    found = unanswered = null;
    showLog();
    showSide();
  }

  const say = () => send({ message: words.value }, words.value).then(() => (words.value = ""));
  const composer = form(say, el("div.composer", words, el("button.primary", "Send")));
  words.onkeydown = (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    composer.requestSubmit();
  };
  showLog();
  showSide();
  watch(signal, look);
  return [
    el("div.heading", el("h1", "Chat"), el("p.note", engine.model ?? "This engine has no model."), el("div.buttons.end", button("New chat", restart))),
    el("div.beside",
      el("section.panel.chat", el("div.talk", { tabindex: 0, role: "group", "aria-label": "The conversation" }, log), composer),
      el("div.stack", formPanel, el("section.panel", el("h2", "This run"), facts))),
  ];
}
