// Wires a page up.

import { editOf, picked, submit } from "./answers.js";
import { openCards, refresh, watch } from "./cards.js";
import { showTimes } from "./times.js";

const byId = (id) => document.getElementById(id);

function logInByLink(form) {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (!token) return;
  history.replaceState(null, "", location.pathname);
  form.elements.token.value = token;
  form.requestSubmit();
}

function showSelection() {
  const cards = picked();
  byId("batch").hidden = !cards.length;
  byId("picked").textContent = `${cards.length} selected`;
  byId("batch").querySelector("[name=confirm]").hidden = !cards.some((card) => card.querySelector("[name=confirm]"));
  byId("all").control.checked = cards.length > 0 && !document.querySelector("[data-open] .pick:not(:checked)");
}

function select({ target }) {
  if (target === byId("all").control) {
    for (const box of document.querySelectorAll("[data-open] .pick")) box.checked = target.checked;
  }
  showSelection();
}

// No single key answers anything.
function shortcut(event) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target.matches("textarea, input:not([type=checkbox])")) return;
  const here = event.target.closest(".card");
  const cards = [...document.querySelectorAll(".card")].filter((card) => card === here || "open" in card.dataset);
  if (event.key === "x") here?.querySelector(".pick")?.click();
  if (event.key === "j") cards[cards.indexOf(here) + 1]?.focus();
  if (event.key === "k") cards[cards.indexOf(here) - 1]?.focus();
}

function clearAnswered() {
  for (const card of document.querySelectorAll(".card:not([data-open])")) card.remove();
  (openCards()[0] ?? byId("main")).focus();
}

document.addEventListener("submit", submit);
// An answered card folds up, so the second half of a double click could land on the next one's button.
document.addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.matches("button")) event.preventDefault();
});
document.addEventListener("input", ({ target }) => {
  if (!target.matches("textarea")) return;
  const card = target.closest(".card");
  card.querySelector(".primary").textContent = editOf(card) === null ? "Approve" : "Approve the edit";
});

showTimes();
setInterval(showTimes, 1000);
if (byId("login")) {
  logInByLink(byId("login"));
  addEventListener("hashchange", () => logInByLink(byId("login")));
}
if (byId("count")) {
  watch();
  document.addEventListener("visibilitychange", refresh);
}
if (byId("cards")) {
  document.addEventListener("change", select);
  document.addEventListener("cards", showSelection);
  document.addEventListener("keydown", shortcut);
  byId("clear").addEventListener("click", clearAnswered);
}

document.body.dataset.ready = "";
