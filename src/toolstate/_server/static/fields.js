// Input fields from a JSON Schema. Each has an `element`, and `read` gives its value.

import { parse } from "./api.js";
import { asText, el } from "./dom.js";

const NUMBER = String.raw`-?(0|[1-9]\d*)(\.\d+)?([eE][+\-]?\d+)?`;
const WHOLE = String.raw`-?(0|[1-9]\d*)`;
const BLANKS = { string: "", array: [] };
// The browser's own pickers are used where they can hold the present value exactly.
const PICKERS = { date: /^\d{4}-\d\d-\d\d$/, time: /^\d\d:\d\d(:\d\d)?$/ };

// One field for each property. `read` gives those that have a value, and `changes` those edited.
export function fields(schema, given = {}, { locked = [], optional = false, root = schema } = {}) {
  const names = [...new Set([...Object.keys(schema.properties ?? {}), ...Object.keys(given)])];
  const made = names.map((name) => {
    const value = Object.hasOwn(given, name) ? given[name] : undefined;
    // A blank in place of a number or a choice would be taken for a default that nobody has seen.
    const cannotBeBlank = value != null && typeof value !== "string" && !Array.isArray(value);
    const required = !optional && (cannotBeBlank || schema.required?.includes(name));
    const each = field(name, schema.properties?.[name] ?? {}, value, { required, root });
    if (locked.includes(name)) {
      for (const control of each.element.querySelectorAll("input, select, textarea")) control.disabled = true;
      each.element.append(el("small", "This comes from the run's data, and cannot be edited."));
    }
    return { name, ...each };
  });
  const collect = (chosen) => Object.fromEntries(chosen.map((each) => [each.name, each.read()]));
  return {
    element: el("div.fields", made.map((each) => each.element)),
    read: () => collect(made.filter((each) => each.read() !== null || schema.required?.includes(each.name))),
    changes: () => collect(made.filter((each) => each.isEdited())),
  };
}

export function field(label, declared, value, { required = false, root = declared } = {}) {
  const { schema, nullable } = resolved(declared, root);
  const hint = schema.description && el("small", schema.description);
  // An object that may be null is edited as JSON, which also ends a schema that contains itself.
  if (schema.properties && !nullable && (value === undefined ? required : value?.constructor === Object)) {
    const inner = fields(schema, value, { root, optional: !required });
    return {
      element: el("fieldset.group", el("legend", label), hint, inner.element),
      read: () => ({ ...(value ?? inner.read()), ...inner.changes() }),
      isEdited: () => Object.keys(inner.changes()).length > 0,
    };
  }
  const [control, convert] = controlOf(schema, value, root);
  control.required = Boolean(required) && !nullable && value !== "";
  const before = control.value;
  const read = () => {
    if (control.value === before && value !== undefined) return value;
    if (control.value === "") return (value && !nullable ? BLANKS[schema.type] : null) ?? null;
    try {
      return convert(control.value);
    } catch (error) {
      throw new Error(`${label} cannot be read: ${error.message}`);
    }
  };
  const element = el("div.field", el("label", el("span", label), control), hint);
  return { element, read, isEdited: () => control.value !== before };
}

function resolved(schema, root) {
  if (schema.$ref?.startsWith("#")) {
    const { $ref, ...own } = schema;
    const target = $ref.split("/").slice(1).reduce((part, key) => part?.[key], root);
    return { schema: { ...target, ...own }, nullable: false };
  }
  const { anyOf, oneOf, ...own } = schema;
  const choices = anyOf ?? oneOf ?? (Array.isArray(own.type) ? own.type.map((type) => ({ type })) : null);
  if (!choices) return { schema, nullable: schema.type === "null" || Boolean(schema.enum?.includes(null)) };
  const real = choices.filter((each) => each.type !== "null");
  const only = real.length === 1 ? resolved(real[0], root).schema : { type: "any" };
  return { schema: { ...own, ...only }, nullable: real.length < choices.length };
}

// Gives a control that shows `value`, and the function that turns its text into a value.
function controlOf(schema, value, root) {
  const type = schema.type ?? typeof value;
  const choices = schema.enum?.filter((each) => each !== null) ?? (type === "boolean" && [true, false]);
  const isAbsent = value == null;
  const holding = (control, text) => Object.assign(control, { value: isAbsent ? "" : text });
  if (choices) {
    const word = (each) => (typeof each === "boolean" ? (each ? "yes" : "no") : asText(each));
    const listed = choices.map((each) => el("option", { value: JSON.stringify(each) }, word(each)));
    return [holding(el("select", el("option", { value: "" }, "—"), listed), JSON.stringify(value)), parse];
  }
  if (type === "integer" || type === "number") {
    const pattern = type === "integer" ? WHOLE : NUMBER;
    const title = type === "integer" ? "A whole number" : "A number, such as 12.5";
    // A phone's keypad for numbers may have no minus sign.
    const inputmode = (schema.minimum ?? schema.exclusiveMinimum) >= 0 ? "decimal" : null;
    return [holding(el("input", { pattern, title, inputmode }), JSON.stringify(value)), parse];
  }
  const lines = (text) => ({ rows: Math.min(12, text.split("\n").length + 1), dir: "auto" });
  if (type === "string") {
    const isPicked = PICKERS[schema.format] && (isAbsent || PICKERS[schema.format].test(value));
    const isLong = !isAbsent && (value.length > 50 || /[\r\n]/.test(value));
    const control = isLong ? el("textarea", lines(value)) : el("input", { type: isPicked ? schema.format : "text", dir: "auto" });
    return [holding(control, value), String];
  }
  const items = type === "array" && resolved(schema.items ?? {}, root).schema;
  if (items?.type === "string" && (value ?? []).every((each) => /^.+$/.test(each))) {
    const text = (value ?? []).join("\n");
    const control = el("textarea", { ...lines(text), placeholder: "One on each line" });
    return [holding(control, text), (typed) => typed.split("\n").filter(Boolean)];
  }
  const text = JSON.stringify(value, null, 2) ?? "";
  return [holding(el("textarea.json", { ...lines(text), placeholder: "JSON", spellcheck: "false" }), text), parse];
}
