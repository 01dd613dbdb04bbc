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
      part.replaceChildren(...fresh.childNodes);
      part.querySelector(".vehicles")?.scrollTo(0, scrolled ?? 0);
    }
  }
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
document.addEventListener("change", ({ target }) => {
  if (!target.matches(".filters select")) return;
  // The choice replaces one that was made by a click on a vehicle or a bar.
  for (const name of { vehicle: ["robot"], since: ["begin", "end"] }[target.name] ?? []) target.form[name]?.remove();
  target.form.submit();
});
if (document.body.dataset.refreshes) watch(Number(document.body.dataset.refreshes));
