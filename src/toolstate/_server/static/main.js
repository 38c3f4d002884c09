// Signing in, and showing the page that the address names.

import { get, setToken, token, watch } from "./api.js";
import { chat } from "./chat.js";
import { el, fill, form, labelled } from "./dom.js";
import { inbox, showCount } from "./inbox.js";
import { run } from "./run.js";
import { runs } from "./runs.js";

const PAGES = new Map(Object.entries({ inbox, runs, run, chat }));
const main = document.querySelector("main");
const nameField = document.querySelector("#name");
let leaving = new AbortController();
let engine;

async function show() {
  leaving.abort();
  const { signal } = (leaving = new AbortController());
  // A link holds its token after the #, which a browser never sends to a server.
  if (location.hash.startsWith("#token=")) {
    setToken(decodeURIComponent(location.hash.slice("#token=".length)));
    history.replaceState(null, "", "#inbox");
    engine = null;
  }
  try {
    engine ??= token() && (await get("ui/engine"));
  } catch (error) {
    if (error.status === 403) setToken(null);
    return signIn(error.message);
  }
  if (signal.aborted) return;
  if (!engine) return signIn();
  const [, asked, address] = location.hash.match(/^#([^/]*)\/?(.*)$/) ?? [];
  const page = PAGES.has(asked) ? asked : "inbox";
  showFrame(page);
  fill(main, PAGES.get(page)(signal, engine, address));
  document.title = `${main.querySelector("h1").textContent} · ${engine.name || "toolstate"}`;
  if (page !== "inbox") watch(signal, async () => showCount((await get("ui/inbox?limit=1")).count));
}

function showFrame(page) {
  for (const part of document.querySelectorAll("nav, #who")) part.hidden = !page;
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.hash === `#${page === "run" ? "runs" : page}` ? "page" : null;
  }
  fill(document.querySelector("#brand"), engine?.name || "toolstate");
}

function signIn(problem) {
  leaving.abort();
  engine = null;
  showFrame(null);
  const secret = el("input", { type: "password", required: true, autocomplete: "current-password" });
  const enter = () => {
    setToken(secret.value.trim());
    return show();
  };
  fill(main, el("section.panel.narrow",
    el("h1", "Sign in"),
    el("p", "Open the link that the server printed, or give its staff token."),
    form(enter, labelled("Staff token", secret), el("button.primary", "Sign in")),
    el("p.problem", { role: "alert" }, problem)));
  secret.focus();
}

function signOut() {
  setToken(null);
  sessionStorage.removeItem("toolstate.chat");
  signIn();
}

// The first click of a double click may have put another card's button under the pointer.
document.addEventListener("click", (event) => {
  if (event.detail < 2 || !event.target.closest("button")) return;
  event.preventDefault();
  event.stopPropagation();
}, { capture: true });

nameField.value = localStorage.getItem("toolstate.name") ?? "";
nameField.oninput = () => localStorage.setItem("toolstate.name", nameField.value);
document.querySelector("#sign-out").onclick = signOut;
window.addEventListener("signed-out", signOut);
window.onhashchange = () => show().then(() => main.contains(document.activeElement) || main.focus({ preventScroll: true }));
show();
