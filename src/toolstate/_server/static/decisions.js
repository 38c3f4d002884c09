// What a person can do about each kind of item. `decide` sends a decision's own fields.

import { button, el, fill, form, labelled, values } from "./dom.js";
import { field, fields } from "./fields.js";

export const KINDS = {
  approval: { word: "Approval", tone: "taken", body: approval },
  unknown_outcome: { word: "Outcome unknown", tone: "held", body: unknownOutcome },
  question: { word: "Question", tone: "denied", body: question },
};

function approval(item, decide) {
  const slot = el("div");
  const denial = () => refusal("Deny", decide, choices);
  const edit = () => editing(item, "Approve with these values", decide, choices);
  const choices = () =>
    show(slot, form(
      () => decide({ decision: "approve" }),
      el("div.buttons",
        el("button.primary", "Approve"),
        isEditable(item) && button("Edit…", () => show(slot, edit())),
        button("Deny…", () => show(slot, denial()), "danger")),
    ));
  choices();
  const again = item.attempts > 0 && el("p.warning", `This call has been tried before, and ${lastTry(item)}`);
  return [description(item), again, values(item.arguments), slot];
}

function unknownOutcome(item, decide) {
  const slot = el("div");
  const option = (text, effect, next) => el("li", button(text, () => show(slot, next())), el("span", effect));
  const denied = item.by_a_model
    ? "Nothing runs. The assistant is told that this call was not made again."
    : "Nothing runs. The call is recorded as not made, and the run treats it as failed.";
  const again = () => {
    const text = `Run ${item.tool} now`;
    if (isEditable(item)) return editing(item, text, decide, choices);
    const warning = el("p.warning", "If the earlier try did take effect, this may do it twice.");
    return form(() => decide({ decision: "approve" }), warning, confirming(text, choices, "destructive"));
  };
  const choices = () =>
    show(slot, el("ul.options",
      option("It took effect…", "Nothing runs. The call is recorded as made, and the run goes on.", () => resolving(item, decide, choices)),
      option("Run it again…", "The call is made now. Choose this only if you found no trace of it.", again),
      option("Leave it…", denied, () => refusal("Leave it", decide, choices))));
  choices();
  const story = item.attempts
    ? `This call was started, and ${lastTry(item)} It may or may not have taken effect.`
    : `An earlier call of ${item.tool} may have taken effect, and this one could repeat it.`;
  const when = new Date(item.since * 1000).toLocaleString("en", { dateStyle: "medium", timeStyle: "short" });
  const check = [
    el("b", "What to check: "),
    `look in the system that this call writes to. Is there an entry from around ${when} with the values below?`,
    item.in_doubt && [" If that system keeps idempotency keys, look for ", el("code", item.key), "."],
  ];
  return [description(item), el("div.warning", el("p", story), el("p", check)), values(item.arguments), slot];
}

function question(item, decide) {
  const slot = el("div");
  const answer = field("Your answer", item.schema ?? { type: "string" }, undefined, { required: true });
  const choices = () =>
    show(slot, form(
      () => decide({ decision: "resolve", result: answer.read() }),
      answer.element,
      el("div.buttons",
        el("button.primary", "Answer"),
        button("Decline…", () => show(slot, refusal("Decline", decide, choices)), "danger")),
    ));
  choices();
  const toUser = item.asks_the_user && el("p.note", "This is put to the user. Answer it only on their behalf.");
  return [el("p.question", { dir: "auto" }, item.arguments.question), toUser, slot];
}

function editing(item, text, decide, back) {
  const edited = fields(item.parameters ?? {}, item.arguments, { locked: item.bound });
  return form(() => decide({ decision: "approve", arguments: edited.changes() }), edited.element, confirming(text, back));
}

function resolving(item, decide, back) {
  const schema = item.returns ?? {};
  const label = `What ${item.tool} would have returned`;
  const result = schema.type !== "null" && field(label, schema, undefined, { required: Boolean(schema.type) });
  const send = () => decide({ decision: "resolve", result: result ? result.read() : null });
  return form(send, result.element, confirming("Record it as made", back));
}

function refusal(text, decide, back) {
  const reason = el("input", { dir: "auto" });
  return form(
    () => decide({ decision: "deny", reason: reason.value }),
    labelled("Reason, which the assistant may pass on to the user", reason),
    confirming(text, back, "destructive"),
  );
}

const confirming = (text, back, kind = "primary") => el("div.buttons", el(`button.${kind}`, text), button("Back", back, "quiet"));
const description = (item) => [item.description && el("p.about", item.description), item.note && el("p.warning", item.note)];
const isEditable = (item) => !item.in_doubt && Object.keys(item.arguments).length > 0;
const lastTry = (item) => (item.error ? `it ended with the error “${item.error}”.` : "the server stopped before it ended.");

// The keyboard's focus follows to the first field. It never lands on a button that would decide.
function show(slot, content) {
  const hadFocus = slot.contains(document.activeElement);
  fill(slot, content);
  slot.tabIndex = -1;
  if (hadFocus) (slot.querySelector(":is(input, select, textarea):enabled") ?? slot).focus();
}
