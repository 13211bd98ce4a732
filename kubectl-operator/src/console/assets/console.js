// Search as you type, live regions, the connection banner, copying and the theme. The server renders all else.
"use strict";

const PULSE_MS = 1000;
/** Ages, operands and Events change without a pulse saying so. */
const STALE_MS = 15000;
const TYPING_MS = 80;

const root = document.documentElement;
// This runs before the first paint, so the other theme never flashes.
root.dataset.theme = localStorage.getItem("theme") ?? "";

/** @type {(selector: string, within?: ParentNode) => HTMLElement[]} */
const all = (selector, within = document) => Array.from(within.querySelectorAll(selector));

/** @type {(address: string, signal?: AbortSignal) => Promise<{ok: boolean, page: Document}>} */
async function load(address, signal) {
  const response = await fetch(address, { signal });
  return { ok: response.ok, page: new DOMParser().parseFromString(await response.text(), "text/html") };
}

/** What the server last sent for each region. What the user has opened in it doesn't count as a change. */
const sent = /** @type {Map<string, string>} */ (new Map());

/** @type {(selector: string, page: Document) => void} */
function update(selector, page) {
  for (const region of all(selector)) {
    const fresh = page.getElementById(region.id);
    if (!fresh || sent.get(region.id) === fresh.outerHTML) continue;
    sent.set(region.id, fresh.outerHTML);
    const controls = () => all("a, button, summary", region);
    const focused = controls().findIndex((control) => control === document.activeElement);
    // A log follows its end, unless the user has scrolled up.
    const places = all(".log pre", region).map((log) => (log.scrollTop + log.clientHeight < log.scrollHeight - 4 ? log.scrollTop : null));
    const chosen = fresh instanceof HTMLSelectElement ? fresh.value : "";
    region.replaceChildren(...fresh.childNodes);
    if (region instanceof HTMLSelectElement) region.value = chosen;
    all(".log pre", region).forEach((log, index) => (log.scrollTop = places[index] ?? log.scrollHeight));
    region.toggleAttribute("data-busy", fresh.hasAttribute("data-busy"));
    controls()[focused]?.focus({ preventScroll: true });
  }
}

/** @param {HTMLFormElement} form */
function searchAsYouType(form) {
  let [timer, running] = [0, new AbortController()];
  const search = async () => {
    const fields = Array.from(new FormData(form), ([name, value]) => [name, String(value)]);
    const query = new URLSearchParams(fields.filter(([, value]) => value)).toString();
    history.replaceState(null, "", query ? `?${query}` : "./");
    running.abort();
    const { signal } = (running = new AbortController());
    all("#results")[0].ariaBusy = "true";
    const reply = await load(location.href, signal).catch(() => null);
    if (signal.aborted) return;
    all("#results")[0].ariaBusy = null;
    if (reply?.ok) update("[data-result]", reply.page);
    else if (reply) location.reload();
  };
  form.addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(search, TYPING_MS);
  });
  document.addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target instanceof HTMLInputElement) return;
    event.preventDefault();
    all("input", form)[0].focus();
  });
}

/** @returns {Promise<{server?: string, changes?: number, trouble: string}>} */
async function pulse() {
  try {
    const { server, changes, problem } = await (await fetch("pulse")).json();
    return { server, changes, trouble: problem ? `No connection to the cluster. Retrying… (${problem})` : "" };
  } catch {
    return { trouble: "The console has stopped. Run “kubectl operator console” again, and open its new address." };
  }
}

/** Leaves the page about an outage, once what was asked for can be had. */
async function retry() {
  const address = location.href.split("#")[0];
  if ((await load(address).catch(() => null))?.ok) location.replace(address);
}

async function stayCurrent() {
  const [banner, server] = [all("#banner")[0], all("#server")[0]];
  let [seen, refreshed] = [/** @type {number | undefined} */ (undefined), 0];
  for (; ; await new Promise((resolve) => setTimeout(resolve, PULSE_MS))) {
    if (document.hidden) continue;
    const now = await pulse();
    if (now.server) server.textContent = new URL(now.server).host;
    if (banner.textContent !== now.trouble) banner.textContent = now.trouble;
    const recovered = !banner.hidden && !now.trouble;
    banner.hidden = !now.trouble;
    if (!now.trouble && all("[data-outage]").length) await retry();
    const due = recovered || now.changes !== seen || Date.now() - refreshed > STALE_MS || all("[data-busy]").length;
    if (now.trouble || !due || !all("[data-live]").length) continue;
    const address = location.href;
    const reply = await load(address).catch(() => null);
    // A search has moved on meanwhile.
    if (address !== location.href) continue;
    if (reply?.ok) update("[data-live]", reply.page);
    // What the page was about is gone.
    else if (reply && !all("[data-outage]", reply.page).length) all("main")[0].replaceChildren(...all("main > *", reply.page));
    [seen, refreshed] = [reply?.ok ? now.changes : undefined, Date.now()];
  }
}

/** @param {HTMLDetailsElement} details */
async function fill(details) {
  const address = details.dataset.fetch;
  if (!details.open || !address || details.dataset.filled) return;
  const reply = await load(address).catch(() => null);
  details.lastElementChild?.replaceChildren(reply?.page.getElementById("detail") ?? "That could not be loaded.");
  if (reply?.ok) details.dataset.filled = "true";
}

/** @param {HTMLElement} button */
async function copy(button) {
  const label = (button.dataset.copy ||= button.textContent ?? "");
  const text = button.closest(".copyable")?.querySelector("pre")?.textContent ?? "";
  button.textContent = await navigator.clipboard.writeText(text).then(() => "Copied", () => "Could not copy");
  setTimeout(() => (button.textContent = label), 1500);
}

function switchTheme() {
  const preferred = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  root.dataset.theme = (root.dataset.theme || preferred) === "dark" ? "light" : "dark";
  localStorage.setItem("theme", root.dataset.theme);
}

document.addEventListener("click", ({ target }) => {
  const button = target instanceof Element ? target.closest("button") : null;
  if (button?.id === "theme") switchTheme();
  else if (button?.hasAttribute("data-copy")) copy(button);
  else if (button?.hasAttribute("data-back")) history.back();
});
document.addEventListener("toggle", ({ target }) => target instanceof HTMLDetailsElement && fill(target), true);
// Without its image, an emblem shows the package's initial.
document.addEventListener("error", ({ target }) => target instanceof HTMLImageElement && target.remove(), true);
document.addEventListener("submit", (event) => {
  // A second click must not send the change twice.
  if (event.submitter?.ariaBusy) event.preventDefault();
  else if (event.submitter) event.submitter.ariaBusy = "true";
});
window.addEventListener("beforeunload", () => root.classList.add("leaving"));
window.addEventListener("pageshow", () => {
  root.classList.remove("leaving");
  all("button[aria-busy]").forEach((button) => (button.ariaBusy = null));
});
document.addEventListener("DOMContentLoaded", () => {
  all("[data-live]").forEach((region) => sent.set(region.id, region.outerHTML));
  all(".log pre").forEach((log) => (log.scrollTop = log.scrollHeight));
  const filters = document.getElementById("filters");
  if (filters instanceof HTMLFormElement) searchAsYouType(filters);
  stayCurrent();
});
