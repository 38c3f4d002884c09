"use strict";
// Finding text in the details of the steps, including the parts that the page cuts off.

const HITS_SHOWN = 50;
const HITS_COUNTED = 1000;
let wholes;

async function unpack(packed) {
  const bytes = Uint8Array.from(atob(packed), (letter) => letter.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Response(stream).json();
}

// The pattern matches the query as typed or as JSON spells it, in any case. Spacing does not count
// around JSON's punctuation, so a query that was copied from compact JSON finds the indented value.
function patternOf(query) {
  const decoded = query.replace(/\\u([\da-f]{4})/gi, (_, code) => String.fromCharCode(`0x${code}`));
  const spellings = [query, decoded, JSON.stringify(query).slice(1, -1)];
  const literal = (word) => word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&").replace(/\s+/g, "\\s+");
  const pieces = (text) => text.split(/\s*([,:[\]{}])\s*/).filter(Boolean);
  return new RegExp(spellings.map((text) => pieces(text).map(literal).join("\\s*")).join("|"), "giu");
}

// For each step, the result holds how often the query occurs in it, and the first of those hits.
async function search(query, rows, details) {
  wholes ??= unpack(document.getElementById("search").dataset.wholes);
  const texts = await wholes;
  const pattern = patternOf(query);
  return details.map((detail, number) => {
    const found = { count: 0, hits: [] };
    const look = (name, text) => {
      for (const match of text.matchAll(pattern)) {
        if (++found.count <= HITS_SHOWN) found.hits.push({ name, match });
        if (found.count > HITS_COUNTED) break;
      }
    };
    for (const field of detail.content.querySelectorAll("[data-field]")) {
      const text = texts[field.dataset.whole] ?? field.querySelector(".value")?.textContent;
      look(field.dataset.field, text ?? "");
    }
    // A heading repeats the start of the fields, so it counts only where they have no hit.
    if (!found.count) look("the heading", rows[number].lastChild.textContent);
    if (!found.count) look("the heading", detail.content.querySelector("p.note").textContent);
    return found;
  });
}

function element(name, ...children) {
  const made = document.createElement(name);
  made.append(...children);
  return made;
}

function excerpts({ count, hits }) {
  const field = element("div");
  field.dataset.field = "Found";
  for (const name of new Set(hits.map((hit) => hit.name))) {
    const texts = hits.filter((hit) => hit.name === name).map((hit) => excerpt(hit.match));
    field.append(element("dt", `Found in ${name}`), element("dd", ...texts));
  }
  if (count > hits.length) {
    const total = count > HITS_COUNTED ? `over ${HITS_COUNTED}` : count;
    field.append(element("dd", `These are the first ${hits.length} of ${total} hits in this step.`));
  }
  return field;
}

// Each stretch between quotation marks is a <bdi>, which keeps right-to-left strings in order.
function excerpt({ input, index, 0: hit }) {
  const end = index + hit.length;
  const before = (index > 80 ? "…" : "") + input.slice(Math.max(0, index - 80), index);
  const after = input.slice(end, end + 80) + (end + 80 < input.length ? "…" : "");
  const shown = element("pre", element("bdi"));
  [before, hit, after].forEach((text, part) => {
    for (const piece of text.replace(/\s+/g, " ").split(/(")/).filter(Boolean)) {
      const node = part === 1 ? element("mark", piece) : piece;
      if (piece === '"') shown.append(node, element("bdi"));
      else shown.lastChild.append(node);
    }
  });
  return shown;
}
