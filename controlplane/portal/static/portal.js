// Every page works without this. It adds local times, copying, payloads on demand and live progress.

const day = { day: "numeric", month: "short" };
const minutes = new Intl.DateTimeFormat(undefined, { ...day, hour: "numeric", minute: "2-digit" });
const seconds = new Intl.DateTimeFormat(undefined, { ...day, hour: "numeric", minute: "2-digit", second: "2-digit" });

function localize(root) {
  for (const time of root.querySelectorAll("time")) {
    time.title = time.dateTime;
    time.textContent = ("minutes" in time.dataset ? minutes : seconds).format(new Date(time.dateTime));
  }
  for (const tip of root.querySelectorAll("title[data-at]")) {
    tip.textContent = `${minutes.format(new Date(tip.dataset.at))}: ${tip.dataset.says}`;
  }
}
localize(document);

// The server writes these fields in UTC, and is sent them with their zone.
for (const input of document.querySelectorAll("[type=datetime-local]")) {
  if (input.value) input.valueAsNumber -= new Date(input.valueAsNumber).getTimezoneOffset() * 60_000;
  input.form.addEventListener("formdata", ({ formData }) => {
    if (input.value) formData.set(input.name, new Date(input.value).toISOString());
  });
}
for (const zone of document.querySelectorAll("[data-zone]")) zone.textContent = "your time";

// A reload must not send a form again, nor show a secret twice, nor repeat what was done.
const address = new URL(document.body.dataset.address ?? location.href, location.href);
address.searchParams.delete("done");
const source = document.body.dataset.address ?? location.href;
history.replaceState(null, "", address);

// Back can restore a page from memory, with all that was typed into it, after its visitor has signed out.
addEventListener("pageshow", (event) => {
  if (!event.persisted) return;
  document.body.replaceChildren();
  location.reload();
});

// The field at fault takes the focus, which can scroll the page's top out of sight.
const atFault = document.querySelector(".fields [aria-invalid]");
(atFault?.closest(".columns, #auth") ?? atFault?.closest("label"))?.before(document.getElementById("problem"));

// A second click is ignored while the first is under way, unless that has taken so long that it may have been stopped.
const longestAnswer = 15_000;
let sending = false;
document.addEventListener("submit", (event) => {
  const button = event.submitter;
  if (event.target.method !== "post") return;
  if (sending || (button?.dataset.confirm && !confirm(button.dataset.confirm))) return event.preventDefault();
  sending = true;
  button?.setAttribute("aria-busy", "true");
  setTimeout(() => {
    sending = false;
    button?.removeAttribute("aria-busy");
  }, longestAnswer);
});

for (const button of document.querySelectorAll("[data-copy]")) {
  button.hidden = false;
  button.ariaLive = "polite";
  button.addEventListener("click", async () => {
    const text = document.getElementById(button.dataset.copy);
    getSelection().selectAllChildren(text);
    try {
      await navigator.clipboard.writeText(text.textContent);
      button.textContent = "Copied";
    } catch {
      button.textContent = "Selected"; // a frame needs allow="clipboard-write"
    }
    setTimeout(() => (button.textContent = "Copy"), 2000);
  });
}

document.addEventListener("toggle", async ({ target }) => {
  const payload = target.querySelector("[data-load]:not([data-loaded])");
  if (!payload || !target.open) return;
  const answer = await fetch(payload.dataset.load).catch(() => null);
  payload.toggleAttribute("data-loaded", answer?.ok ?? false);
  payload.textContent = answer?.ok ? await answer.text() : "It cannot be shown now, or is no longer kept.";
  payload.hidden = false;
}, true);

// update makes a node like a fresh copy of it. What has not changed stays the very same node, so
// that it keeps the focus, stays open, and is still there when a click that has begun on it ends.
function update(node, fresh) {
  if (node.nodeType !== Node.ELEMENT_NODE) {
    if (node.nodeValue !== fresh.nodeValue) node.nodeValue = fresh.nodeValue;
    return;
  }
  if (node.matches("form, [data-load]")) return;
  for (const name of new Set([...node.getAttributeNames(), ...fresh.getAttributeNames()])) {
    if (name === "open" || node.getAttribute(name) === fresh.getAttribute(name)) continue;
    if (fresh.hasAttribute(name)) node.setAttribute(name, fresh.getAttribute(name));
    else node.removeAttribute(name);
  }
  const keyOf = (child) => child.getAttribute?.("id") ?? child.getAttribute?.("action") ?? child.nodeName;
  const unused = Map.groupBy(node.childNodes, keyOf);
  const children = [...fresh.childNodes].map((child) => {
    const kept = unused.get(keyOf(child))?.shift();
    if (kept) update(kept, child);
    return kept ?? child;
  });
  for (const child of [...unused.values()].flat()) child.remove();
  children.forEach((child, i) => {
    // An element that moves loses the focus, so the text before it gives way.
    while (child.isConnected && node.childNodes[i] !== child && node.childNodes[i]?.nodeType === Node.TEXT_NODE) node.childNodes[i].remove();
    if (node.childNodes[i] !== child) node.insertBefore(child, node.childNodes[i] ?? null);
  });
}

// keepLive refreshes a part of the page for as long as that asks for it, and shows how old it is.
async function keepLive(live) {
  const relative = new Intl.RelativeTimeFormat("en");
  let updated = Date.now();
  const showAge = () => {
    const age = Math.round((Date.now() - updated) / 1000);
    const words = age < 2 ? "just now" : age < 120 ? relative.format(-age, "second") : relative.format(-Math.round(age / 60), "minute");
    document.getElementById("age").textContent = `Updated ${words}.`;
  };
  showAge();
  setInterval(showAge, 1000);
  for (let left = live.dataset.times ?? Infinity; live.dataset.every && left > 0; ) {
    await new Promise((wake) => setTimeout(wake, live.dataset.every * 1000));
    if (document.hidden) await new Promise((wake) => document.addEventListener("visibilitychange", wake, { once: true }));
    const answer = await fetch(source, { signal: AbortSignal.timeout(10_000) }).catch(() => null);
    if (answer?.redirected || answer?.status === 401) return location.reload();
    const text = answer?.ok ? await answer.text().catch(() => "") : "";
    const fresh = new DOMParser().parseFromString(text, "text/html").getElementById("live");
    document.getElementById("silent").hidden = Boolean(fresh);
    live.classList.toggle("stale", !fresh);
    if (!fresh) continue;
    localize(fresh);
    update(live, fresh);
    updated = Date.now();
    showAge();
    left--;
  }
}
const live = document.getElementById("live");
if (live) keepLive(live);
