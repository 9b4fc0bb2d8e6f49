// Keeps a page up to date while the server marks it as live and the tab is
// visible. Each wait is a tenth of the time so far, and all of it has an end.
"use strict";

const shortestWait = 1500;
const longestWait = 30 * 1000;
const lifetime = 15 * 60 * 1000;

const opened = Date.now();
const indicator = document.getElementById("live");
let live = document.body.hasAttribute("data-live");
let timer;
let fetching = false;

function say(text, state) {
  if (indicator.textContent === text) return;
  indicator.textContent = text;
  indicator.className = text ? `state ${state}` : "";
}

function stop(text) {
  live = false;
  say(text, "skipped");
}

function schedule() {
  clearTimeout(timer);
  if (!live || fetching || document.hidden) return;
  timer = setTimeout(update, Math.min(Math.max((Date.now() - opened) / 10, shortestWait), longestWait));
}

// replace leaves a region alone while text in it is selected, and keeps the
// keyboard's place. It reports whether the region is up to date.
function replace(region, fresh) {
  if (!fresh || region.isEqualNode(fresh)) return true;
  const selection = getSelection();
  if (!selection.isCollapsed && selection.containsNode(region, true)) return false;
  const focused = region.contains(document.activeElement) && document.activeElement.href;
  region.replaceWith(fresh);
  [...fresh.querySelectorAll("a")].find((link) => link.href === focused)?.focus({ preventScroll: true });
  return true;
}

async function update() {
  if (Date.now() - opened > lifetime) return stop("Paused. Reload to update");
  fetching = true;
  try {
    const response = await fetch(location.href, {
      headers: { "Previewbot-Live": "1" },
      redirect: "manual",
      signal: AbortSignal.timeout(longestWait),
    });
    if (response.status >= 500) throw new Error(response.statusText);
    if (!response.ok) return stop("Paused. Reload to update");
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    const done = [...document.querySelectorAll("[data-region]")].map((region) => replace(region, page.getElementById(region.id)));
    if (page.body.hasAttribute("data-live") || done.includes(false)) say("Live", "deploying");
    else stop("");
  } catch {
    say("No answer. Trying again", "waiting");
  } finally {
    fetching = false;
    schedule();
  }
}

document.addEventListener("visibilitychange", schedule);
if (live) say("Live", "deploying");
schedule();

document.addEventListener("keydown", (event) => {
  const search = document.querySelector("input[type=search]");
  if (event.key !== "/" || event.ctrlKey || event.metaKey || !search || event.target.matches("input, select")) return;
  event.preventDefault();
  search.focus();
});
