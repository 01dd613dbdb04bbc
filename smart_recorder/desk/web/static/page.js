// The page works without this script. It adds live updates, and progress for the buttons.
"use strict";
const byId = (id) => document.getElementById(id);
const sent = new Map([...document.querySelectorAll("[data-live]")].map((part) => [part, part.innerHTML]));

// Replaces the parts that changed, and so leaves a playing video and a half-typed filter alone.
async function update() {
  const response = await fetch(location.href);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  for (const part of sent.keys()) {
    const fresh = page.getElementById(part.id);
    if (fresh && fresh.innerHTML !== sent.get(part) && !part.querySelector("button:disabled, select:focus")) {
      sent.set(part, fresh.innerHTML);
      const scrolled = part.querySelector(".vehicles")?.scrollTop;
      keepingFocus(part, () => part.replaceChildren(...fresh.childNodes));
      part.querySelector(".vehicles")?.scrollTo(0, scrolled ?? 0);
    }
  }
}

// The focus goes to the same control or, if that is gone, to the one in its place.
function keepingFocus(part, change) {
  const controls = () => [...part.querySelectorAll("a[href], button, select, summary, video")];
  const identity = (one) => one.getAttribute("href") ?? `${one.tagName} ${one.name} ${one.value}`;
  const focused = document.activeElement;
  const place = controls().indexOf(focused);
  change();
  if (place < 0) return;
  const shown = controls().filter((one) => one.getClientRects().length);
  const next = shown.find((one) => identity(one) === identity(focused)) ?? controls()[place] ?? shown.at(-1);
  next?.focus({ preventScroll: true });
}

async function watch(shown) {
  try {
    if (!document.hidden) {
      const { refreshes } = await (await fetch("/refreshes")).json();
      if (refreshes !== shown) await update();
      shown = refreshes;
      byId("offline").hidden = true;
    }
  } catch {
    byId("offline").hidden = false;
  }
  setTimeout(watch, 2000, shown);
}

function say(tone, text) {
  byId("progress").className = `notice ${tone}`;
  byId("progress").textContent = text;
  byId("progress").hidden = !text;
}

async function fetchClip(form) {
  const button = form.querySelector("button");
  button.disabled = true;
  say("busy", "Fetching the clip from the store and unpacking it…");
  try {
    const body = new URLSearchParams(new FormData(form));
    const answer = await (await fetch(form.action, { method: "POST", body, headers: { Accept: "application/json" } })).json();
    say("bad", answer.error ?? "");
    if (answer.download) location.assign(answer.download);
    if (answer.foxglove) {
      // After a long fetch the browser blocks a new tab, so the links are shown too.
      byId("foxglove-web").href = answer.foxglove;
      byId("foxglove-desktop").href = answer.desktop;
      byId("foxglove").hidden = false;
      window.open(answer.foxglove, "_blank", "noopener");
    }
  } catch {
    say("bad", "The server does not answer.");
  }
  button.disabled = false;
}

document.addEventListener("submit", (event) => {
  if (!event.target.matches("[data-fetch]")) return;
  event.preventDefault();
  fetchClip(event.target);
});
// An arrow key changes a closed dropdown at each step, so only a pointer's choice applies at once.
let isPointing = false;
document.addEventListener("pointerdown", () => { isPointing = true; });
document.addEventListener("keydown", ({ key, target }) => {
  isPointing = false;
  if (key === "Enter" && target.matches(".filters select")) target.form.submit();
});
document.addEventListener("change", ({ target }) => {
  if (!target.matches(".filters select")) return;
  // The choice replaces one that was made by a click on a vehicle.
  if (target.name === "vehicle" && target.form.robot) target.form.robot.disabled = target.selectedIndex > 0;
  if (isPointing) target.form.submit();
});
// After Back, a browser brings back what was typed, which is not the filter in force.
window.addEventListener("pageshow", () => {
  const form = document.querySelector("form.filters");
  form?.reset();
  if (form?.robot) form.robot.disabled = false;
});
document.addEventListener("click", ({ target, clientX }) => {
  const lane = target.closest(".lane");
  if (!lane || !byId("at")) return;
  const { left, width } = lane.getBoundingClientRect();
  const [first, last] = [Number(lane.dataset.first), Number(lane.dataset.last)];
  byId("at").value = new Date(first + ((clientX - left) / width) * (last - first)).toISOString().slice(0, 19).replace("T", " ");
  byId("at").focus();
});
if (document.body.dataset.refreshes) watch(Number(document.body.dataset.refreshes));
