// Building elements. Text is only ever added as text, so nothing that a run holds can be markup.

// These characters hide or reorder text. Tabs, newlines and the joiners that scripts need are kept.
const UNSEEN = /(?![\t\n\u200c\u200d])[\p{Cc}\p{Cf}\p{Cs}\p{Zl}\p{Zp}]/gu;

export function visible(text) {
  const spelt = (found) => `\\u{${found.codePointAt(0).toString(16)}}`;
  return String(text).replaceAll("\r\n", "\n").replace(UNSEEN, spelt);
}

// `name` may carry classes, as in "p.note". A plain object among the rest holds attributes.
export function el(name, ...rest) {
  const [tag, ...classes] = name.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.className = classes.join(" ");
  if (rest[0]?.constructor === Object) {
    for (const [key, value] of Object.entries(rest.shift())) {
      if (key.startsWith("on")) element[key] = value;
      else if (value != null && value !== false) element.setAttribute(key, value === true ? "" : value);
    }
  }
  return fill(element, ...rest);
}

export function fill(element, ...children) {
  const present = children.flat(Infinity).filter((child) => child || child === 0);
  element.replaceChildren(...present.map((child) => (child instanceof Node ? child : visible(child))));
  return element;
}

export const button = (text, onclick, kind = "") =>
  el(`button${kind && "."}${kind}`, { type: "button", onclick }, text);

export const chip = (text, tone = "plain") => el(`span.chip.${tone}`, text);

export const runLink = (id, text = id) => el("a", { href: `#run/${encodeURIComponent(id)}` }, text);

export const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value));

export const tags = (metadata) =>
  Object.entries(metadata).map(([key, value]) => chip(`${key}: ${asText(value)}`));

// A table of names and whole values.
export function values(entries, isInner = false) {
  const shown = (value) => {
    if (value === "") return el("i", "(empty)");
    if (typeof value === "string") return el("span", { dir: "auto" }, value);
    const isRecord = value && Object.getPrototypeOf(value) === Object.prototype && Object.keys(value).length > 0;
    if (isRecord && !isInner) return values(value, true);
    return el("code", JSON.stringify(value, null, JSON.stringify(value).length > 60 ? 2 : 0));
  };
  const rows = Object.entries(entries).map(([name, value]) => el("div", el("dt", name), el("dd", shown(value))));
  return el("dl.values", rows);
}

// `when` is a date as text, or seconds since the epoch.
export function time(when) {
  const date = new Date(typeof when === "number" ? when * 1000 : when);
  return el("time", { datetime: date.toISOString(), title: date.toLocaleString() }, distance(date));
}

function distance(date) {
  const seconds = (date - Date.now()) / 1000;
  const format = new Intl.RelativeTimeFormat("en");
  for (const [unit, length] of [["day", 86400], ["hour", 3600], ["minute", 60]]) {
    if (Math.abs(seconds) >= length) return format.format(Math.trunc(seconds / length), unit);
  }
  return seconds > 5 ? "in under a minute" : "just now";
}

setInterval(() => {
  for (const each of document.querySelectorAll("time")) each.textContent = distance(new Date(each.dateTime));
}, 20_000);

// A form that is disabled while `action` is under way, and that shows what it throws.
export function form(action, ...children) {
  const problem = el("p.problem", { role: "alert" });
  const group = el("fieldset", ...children);
  const onsubmit = async (event) => {
    event.preventDefault();
    const focused = document.activeElement;
    fill(problem);
    group.disabled = true;
    try {
      await action(event.submitter);
    } catch (error) {
      fill(problem, error.message);
    } finally {
      group.disabled = false;
      if (document.activeElement === document.body) focused.focus();
    }
  };
  return el("form", { onsubmit }, group, problem);
}

export const labelled = (text, control) => el("label.field", el("span", text), control);

export const options = (names, first) =>
  [first && el("option", { value: "" }, first), names.map((name) => el("option", { value: name }, name))];
