// Sends the page's forms, keeps their drafts, and tells of what waits.

import { Composer } from "./composer.js";
import { connect, isAtEnd, markOverflow, scrollToEnd, unfold, watchTop } from "./live.js";
import { takeComments } from "./review.js";
import { Unreachable, newIntent, parse, post } from "./server.js";

const composerForm = document.getElementById("composer");
const composer = composerForm instanceof HTMLFormElement ? new Composer(composerForm) : null;
const title = document.title;

/**
 * A draft is stored with the id of its intent. So if it was on its way when the page was reloaded,
 * to send it again does nothing.
 * @typedef {{intent: string, fields: Record<string, string>}} Draft
 */

/** @param {HTMLFormElement} form */
function draftName(form) {
  return `draft:${form.getAttribute("action")}`;
}

/** @param {HTMLFormElement} form */
function keepDraft(form) {
  /** @type {(HTMLInputElement | HTMLSelectElement | HTMLTextAreaElement)[]} */
  const fields = [...form.querySelectorAll(/** @type {"input"} */ ("[name]:not(button)"))];
  /** @type {Draft | null} */
  const stored = JSON.parse(localStorage.getItem(draftName(form)) ?? "null");
  const inAddress = new URLSearchParams(location.search);
  for (const field of fields.filter((it) => !inAddress.has(it.name))) {
    field.value = stored?.fields[field.name] ?? field.value;
  }
  form.dataset.intent = stored?.intent ?? newIntent();
  form.addEventListener("input", () => {
    form.dataset.intent = newIntent();
    const values = Object.fromEntries(fields.map((it) => [it.name, it.value]));
    /** @type {Draft} */
    const draft = { intent: form.dataset.intent, fields: values };
    if (values.text) localStorage.setItem(draftName(form), JSON.stringify(draft));
    else localStorage.removeItem(draftName(form));
  });
}

/**
 * @param {HTMLFormElement} form
 * @param {HTMLElement | null} button
 */
async function send(form, button) {
  const isComposer = form === composer?.form;
  if (form.ariaBusy || button?.ariaDisabled || (isComposer && composer.isEmpty)) return;
  form.ariaBusy = "true";
  form.querySelector(".error")?.remove();
  form.dataset.intent ??= newIntent();
  const fields = { ...Object.fromEntries(new FormData(form, button)), intent: form.dataset.intent };
  const field = form.matches("[data-draft]") ? form.querySelector("textarea") : null;
  const text = field?.value ?? "";
  try {
    const images = isComposer ? await composer.images() : [];
    const done = await post(form.getAttribute("action") ?? "", { ...fields, images }, () =>
      showError(form, "This is not sent yet. Trying again…"),
    );
    form.querySelector(".error")?.remove();
    delete form.dataset.intent;
    // What was typed meanwhile is the next draft.
    if (field?.value.startsWith(text)) {
      field.value = field.value.slice(text.length);
      field.dispatchEvent(new Event("input", { bubbles: true }));
    }
    if (isComposer) {
      composer.clearImages();
      scrollToEnd();
    }
    form.dispatchEvent(new Event("sent"));
    if (done.html) form.replaceWith(parse(done.html));
    // The form stays busy, so that a second tap does nothing while the next page loads.
    if (done.location) return location.assign(done.location);
  } catch (error) {
    if (!(error instanceof Unreachable)) delete form.dataset.intent;
    showError(form, error instanceof Error ? error.message : String(error));
  }
  // A double tap's second half may come after the answer to its first.
  setTimeout(() => (form.ariaBusy = null), field ? 0 : 400);
}

/**
 * @param {HTMLFormElement} form
 * @param {string} text
 */
function showError(form, text) {
  const alert = form.querySelector(".error") ?? form.appendChild(document.createElement("p"));
  alert.className = "error";
  alert.role = "alert";
  if (alert.textContent !== text) alert.textContent = text;
}

/** Images and comments are not kept as drafts are. */
function hasUnsentWork() {
  const comments = [...document.querySelectorAll("textarea")].filter((it) => it.closest("#review"));
  return !!document.querySelector("#images img") || comments.some((it) => it.value.trim());
}

/** @param {HTMLElement} alerts */
function tellOfAlerts(alerts) {
  /** @type {Set<string> | null} */
  let known = null;
  alerts.addEventListener("updated", async () => {
    const all = [...alerts.children];
    const news = all.filter((alert) => known && !known.has(alert.id));
    known = new Set(all.map((alert) => alert.id));
    document.title = all.length ? `(${all.length}) ${title}` : title;
    const count = /** @type {HTMLElement} */ (document.querySelector(".count"));
    count.hidden = all.length === 0;
    count.textContent = `${all.length} waiting`;

    if (document.hasFocus() || window.Notification?.permission !== "granted") return;
    for (const alert of news) {
      const link = /** @type {HTMLAnchorElement} */ (alert.querySelector("a"));
      await navigator.serviceWorker.register("/worker.js");
      const worker = await navigator.serviceWorker.ready;
      const options = { body: link.text, tag: alert.id, data: link.href };
      await worker.showNotification(link.title, options);
    }
  });
}

/** @param {HTMLElement} button */
function offerNotifications(button) {
  button.hidden = !isSecureContext || window.Notification?.permission !== "default";
  button.addEventListener("click", async () => {
    button.hidden = (await Notification.requestPermission()) !== "default";
  });
}

/**
 * On a phone they stay folded, since they would take the transcript's room.
 * @param {HTMLElement} aside
 */
function unfoldSections(aside) {
  const known = new Set();
  const unfoldNew = () => {
    for (const fragment of [...aside.children].filter((it) => !known.has(it.id))) {
      known.add(fragment.id);
      fragment.querySelector("details")?.toggleAttribute("open", innerWidth > 900);
    }
  };
  unfoldNew();
  aside.addEventListener("updated", unfoldNew);
}

/**
 * @param {string} id
 * @param {(element: HTMLElement) => void} setUp
 */
function ifPresent(id, setUp) {
  const element = document.getElementById(id);
  if (element) setUp(element);
}

document.addEventListener("submit", (event) => {
  if (event.target instanceof HTMLFormElement && event.target.getAttribute("method") === "post") {
    event.preventDefault();
    send(event.target, event.submitter);
  }
});
document.addEventListener("change", ({ target }) => {
  if (target instanceof HTMLSelectElement && target.closest("#mode")) target.form?.requestSubmit();
});
document.addEventListener(
  "toggle",
  ({ target }) => {
    if (!(target instanceof HTMLDetailsElement)) return;
    unfold(target);
    if (target.open && target.closest(".answers")) target.scrollIntoView({ block: "nearest" });
  },
  true,
);
document.addEventListener(
  "scroll",
  ({ target }) => target instanceof Element && target.matches(".preview") && markOverflow(target),
  true,
);
document.addEventListener(
  "load",
  ({ target }) => target instanceof HTMLImageElement && isAtEnd(target.height) && scrollToEnd(),
  true,
);
window.addEventListener("beforeunload", (event) => hasUnsentWork() && event.preventDefault());
// A page that comes back from the browser's history may have been left with a busy form.
window.addEventListener("pageshow", (event) => event.persisted && location.reload());

for (const form of document.forms) {
  if (form.matches("[data-draft]")) keepDraft(form);
}
ifPresent("alerts", tellOfAlerts);
ifPresent("notify", offerNotifications);
ifPresent("review", takeComments);
ifPresent("aside", unfoldSections);
scrollToEnd();
watchTop();
if (document.body.dataset.watched !== undefined) connect(document.body.dataset.watched);
