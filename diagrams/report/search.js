"use strict";
// Finding text in the details of the steps, including the parts that the page cuts off.

let wholes;

async function unpack(packed) {
  const bytes = Uint8Array.from(atob(packed), (letter) => letter.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Response(stream).json();
}

// Matches the query as typed or as JSON spells it, in any case and with any spacing.
function patternOf(query) {
  const spellings = [query, JSON.stringify(query).slice(1, -1)];
  const literal = (text) => text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&").replace(/\s+/g, "\\s+");
  return new RegExp(spellings.map(literal).join("|"), "iu");
}

// For each step, where the query first occurs in it, or null.
async function search(query, rows, details) {
  wholes ??= unpack(document.getElementById("search").dataset.wholes);
  const texts = await wholes;
  const pattern = patternOf(query);
  return details.map((detail, number) => {
    for (const field of detail.content.querySelectorAll("[data-field]")) {
      const text = texts[field.dataset.whole] ?? field.querySelector(".value")?.textContent;
      const match = pattern.exec(text ?? "");
      if (match) return { name: field.dataset.field, match };
    }
    const heading = detail.content.querySelector("p.note").textContent;
    const match = pattern.exec(rows[number].lastChild.textContent) ?? pattern.exec(heading);
    return match && { name: "the heading", match };
  });
}

function element(name, ...children) {
  const made = document.createElement(name);
  made.append(...children);
  return made;
}

function excerpt({ name, match }) {
  const { input, index } = match;
  const end = index + match[0].length;
  const before = (index > 80 ? "…" : "") + input.slice(Math.max(0, index - 80), index);
  const after = input.slice(end, end + 80) + (end + 80 < input.length ? "…" : "");
  // Quotation marks that count as left-to-right keep the strings between them in order.
  const ordered = (text) =>
    text.replace(/\s+/g, " ").split(/(")/).map((piece) => {
      return piece === '"' ? Object.assign(element("span", piece), { className: "quote" }) : piece;
    });
  const mark = element("mark", ...ordered(match[0]));
  const text = element("pre", ...ordered(before), mark, ...ordered(after));
  const field = element("div", element("dt", `Found in ${name}`), element("dd", text));
  field.dataset.field = "Found";
  return field;
}
