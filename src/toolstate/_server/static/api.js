// Talking to the server, as whoever has signed in.

export const token = () => localStorage.getItem("toolstate.token");
export const name = () => document.querySelector("#name").value.trim() || null;

export function setToken(value) {
  if (value) localStorage.setItem("toolstate.token", value);
  else localStorage.removeItem("toolstate.token");
}

// A whole number that JavaScript would round keeps its digits, as it may be an account's number.
export const parse = (text) =>
  JSON.parse(text, (_, value, context) =>
    typeof value === "number" && Math.abs(value) > Number.MAX_SAFE_INTEGER ? JSON.rawJSON(context.source) : value);

export const newKey = () =>
  [...crypto.getRandomValues(new Uint8Array(16))].map((byte) => byte.toString(16).padStart(2, "0")).join("");

export const pathOf = (id) => `runs/${encodeURIComponent(id)}`;

// Throws an Error with the server's message and its `status`.
export async function call(method, path, body, key) {
  const headers = { Authorization: `Bearer ${token()}`, ...(key && { "Idempotency-Key": key }) };
  const response = await fetch(path, { method, headers, body: JSON.stringify(body) }).catch(() => {
    throw new Error("The server cannot be reached.");
  });
  const text = await response.text();
  if (response.ok) return text ? parse(text) : null;
  const isOurs = response.headers.get("Content-Type") === "application/json";
  const message = isOurs ? parse(text).error.message : `the server answered ${response.status}`;
  if (response.status === 401) window.dispatchEvent(new Event("signed-out"));
  throw Object.assign(new Error(message), { status: response.status });
}

export const get = (path) => call("GET", path);

// The answer is null if the run still has `length` events.
export const getCase = (id, length) =>
  get(`ui/cases/${encodeURIComponent(id)}${length ? `?length=${length}` : ""}`);

// Calls `look` again and again until `signal` is aborted. A slow server is asked less often.
export async function watch(signal, look) {
  const offline = document.querySelector("#offline");
  while (!signal.aborted) {
    const began = Date.now();
    try {
      await look();
      offline.hidden = true;
    } catch (error) {
      offline.textContent = `This page may be out of date. ${error.message}`;
      offline.hidden = signal.aborted;
    }
    const pause = Math.min(15_000, Math.max(document.hidden ? 10_000 : 1_500, 5 * (Date.now() - began)));
    await new Promise((resolve) => setTimeout(resolve, pause));
  }
}
