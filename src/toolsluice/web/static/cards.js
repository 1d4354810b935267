// Keeps the cards up to date. A new one goes at the end and an ended one stays, so nothing moves or is wiped.

import { get } from "./server.js";
import { showTimes } from "./times.js";

const POLL_MS = 1500;
const list = document.getElementById("cards");
const title = document.title;
let turn = Promise.resolve();

export const openCards = () => [...document.querySelectorAll(".card[data-open]")];

export function announce(text) {
  document.getElementById("announcer").textContent = text;
}

/** Updates run one after another, so that an old answer never overwrites a newer one. */
export function refresh() {
  const offline = document.getElementById("offline");
  const say = (text) => offline.textContent !== text && (offline.textContent = text);
  turn = turn.then(update).then(() => say(""), (error) => say(error.message));
  return turn;
}

export async function watch() {
  await refresh();
  setTimeout(watch, POLL_MS);
}

async function update() {
  const { open } = await (await get("feed")).json();
  const ids = Object.keys(open);
  const count = Object.assign(document.getElementById("count"), { textContent: ids.length });
  count.hidden = !ids.length;
  document.title = ids.length ? `(${ids.length}) ${title}` : title;

  for (const card of openCards()) {
    if (open[card.dataset.id] !== card.dataset.version) merge(card, await fetchCard(card.dataset.id));
  }
  if (list) await add(ids);
  showTimes();
  document.dispatchEvent(new Event("cards"));
}

async function add(ids) {
  const shown = new Set(openCards().map((card) => card.dataset.id));
  const missing = ids.filter((id) => !shown.has(id));
  for (const id of missing.splice(0, list.dataset.most - shown.size)) {
    const card = await fetchCard(id);
    document.getElementById(card.id)?.remove(); // it was approved, and now its outcome is unknown
    list.append(card);
    announce(`New: ${card.querySelector("h2").textContent}`);
  }
  const more = document.getElementById("more");
  more.hidden = !missing.length;
  more.textContent = `${missing.length} more will appear as these are answered.`;
}

async function fetchCard(id) {
  const html = await (await get(`cards/${id}`)).text();
  return new DOMParser().parseFromString(html, "text/html").querySelector(".card");
}

function merge(card, fresh) {
  for (const part of fresh.querySelectorAll("[data-live]")) {
    card.querySelector(`[data-live="${part.dataset.live}"]`)?.replaceWith(part);
  }
  card.dataset.version = fresh.dataset.version;
  if (fresh.dataset.state !== card.dataset.state) {
    delete card.dataset.open;
    for (const control of card.querySelectorAll(".pick, .answers")) control.disabled = true;
    for (const box of card.querySelectorAll(".pick")) box.checked = false;
  }
}
