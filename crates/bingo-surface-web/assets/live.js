// Puts in place the fragments that the socket brings, and loads what is folded or earlier.

import { get, parse, signedFetch, storedKey } from "./server.js";

/** The server says something every five seconds. */
const SILENCE_MS = 12_000;
const RECONNECT_MS = 500;
const SLOWEST_RECONNECT_MS = 4000;
/** After buttons have moved, a tap that was meant for one must not press another. */
const SETTLE_MS = 500;

/** @typedef {[id: string, html: string | null][]} Entries */

const scroller = document.getElementById("scroller");
const earlier = document.getElementById("earlier");
const transcript = document.getElementById("transcript");

/** @param {string} watched */
export function connect(watched, pause = RECONNECT_MS) {
  const status = /** @type {HTMLElement} */ (document.getElementById("connection"));
  const address = `${location.origin.replace("http", "ws")}/live?${watched}`;
  // A subprotocol is the one header that a page can give a socket.
  const socket = new WebSocket(address, storedKey());
  let heardAt = Date.now();
  // A socket that died in a sleep may never say so.
  const watch = setInterval(() => Date.now() - heardAt > SILENCE_MS && reconnect(), 1000);
  const listening = new AbortController();

  function reconnect() {
    clearInterval(watch);
    listening.abort();
    socket.close();
    status.textContent = "Reconnecting…";
    setTimeout(async () => {
      const response = await signedFetch(location.pathname, { method: "HEAD" }).catch(() => null);
      // The browser was signed out, or the session was deleted.
      if (response?.status === 401 || response?.status === 404) location.reload();
      else connect(watched, Math.min(2 * pause, SLOWEST_RECONNECT_MS));
    }, pause);
  }

  /** @param {MessageEvent<string>} message */
  function receive(message) {
    heardAt = Date.now();
    pause = RECONNECT_MS;
    status.textContent = "";
    const follows = isAtEnd();
    /** @type {Record<string, Entries>} */
    const lists = JSON.parse(message.data);
    for (const [id, entries] of Object.entries(lists)) {
      const list = document.getElementById(id);
      if (list) update(list, entries);
    }
    if (follows) scrollToEnd();
  }

  socket.addEventListener("message", receive, { signal: listening.signal });
  socket.addEventListener("close", reconnect, { signal: listening.signal });
}

/**
 * @param {HTMLElement} list
 * @param {Entries} entries
 */
function update(list, entries) {
  const known = new Map([...list.children].map((child) => [child.id, child]));
  const before = [...known.keys()].join();
  const wanted = new Set(entries.map(([id]) => id));
  const first = entries[0]?.[0] ?? "";
  // Earlier items stay, unless some may be missing between them and these.
  const keepsEarlier = list === transcript && known.has(first);
  const hadFocus = list.contains(document.activeElement);
  for (const [id, child] of known) {
    if (!wanted.has(id) && !(keepsEarlier && id < first)) child.remove();
  }
  if (list === transcript && !keepsEarlier && earlier) earlier.hidden = first === "" || !before;

  let next = keepsEarlier ? (known.get(first) ?? null) : list.firstElementChild;
  for (const [id, html] of entries) {
    const old = known.get(id);
    if (old && old === next) next = old.nextElementSibling;
    else if (old) list.insertBefore(old, next);
    const fresh = html === null ? null : parse(html).firstElementChild;
    if (fresh && !old) list.insertBefore(fresh, next);
    else if (fresh && old && version(fresh) !== version(old)) replace(old, fresh);
  }

  if (list === transcript && earlier && !before && entries.length >= 10) earlier.hidden = false;
  const hasMoved = before !== [...wanted].join();
  const hasLostOne = [...known.keys()].some((id) => !wanted.has(id));
  if ((list.id === "questions" && hasMoved) || (list.id === "queue" && hasLostOne)) settle(list);
  // The keyboard goes on from here, and not from the top of the page.
  if (hadFocus && !list.contains(document.activeElement)) {
    list.tabIndex = -1;
    list.focus({ preventScroll: true });
  }
  list.querySelectorAll(".preview").forEach(markOverflow);
  list.dispatchEvent(new Event("updated"));
}

/** @param {Element} element */
function version(element) {
  return element.getAttribute("data-version");
}

/**
 * Keeps what is unfolded, and what has the focus.
 * @param {Element} old
 * @param {Element} fresh
 */
function replace(old, fresh) {
  const folds = fresh.querySelectorAll("details");
  const unfolded = fresh.querySelector(".unfolded");
  unfolded?.append(...(old.querySelector(".unfolded")?.childNodes ?? []));
  old.querySelectorAll("details").forEach((fold, place) => {
    folds[place]?.toggleAttribute("open", fold.open);
  });
  const focusable = "a, button, select, summary";
  const focused = [...old.querySelectorAll(focusable)].findIndex((it) => it.matches(":focus"));
  old.replaceWith(fresh);
  const successor = fresh.querySelectorAll(focusable)[focused];
  if (successor instanceof HTMLElement) successor.focus({ preventScroll: true });
}

/** @param {HTMLElement} list */
function settle(list) {
  const buttons = list.querySelectorAll("button");
  for (const button of buttons) button.ariaDisabled = "true";
  setTimeout(() => buttons.forEach((button) => (button.ariaDisabled = null)), SETTLE_MS);
}

/**
 * Nobody should approve a change without knowing that part of it is out of sight.
 * @param {Element} preview
 */
export function markOverflow(preview) {
  const below = preview.scrollHeight - preview.scrollTop - preview.clientHeight;
  // The mark takes a line itself.
  preview.classList.toggle("has-more", below > (preview.matches(".has-more") ? 30 : 2));
}

/** @param {number} grownBy What was just added to the transcript's height. */
export function isAtEnd(grownBy = 0) {
  if (!scroller) return false;
  return scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 60 + grownBy;
}

export function scrollToEnd() {
  scroller?.scrollTo(0, scroller.scrollHeight);
}

/** @param {HTMLDetailsElement} fold */
export async function unfold(fold) {
  const content = fold.querySelector(".unfolded");
  if (!fold.open || !fold.dataset.source || !content) return;
  try {
    content.replaceChildren(parse(await (await get(fold.dataset.source)).text()));
  } catch (error) {
    content.textContent = error instanceof Error ? error.message : "";
  }
}

/** Loads earlier items whenever the top of the transcript comes near. */
export function watchTop() {
  if (!scroller || !earlier || !transcript) return;
  const load = async () => {
    const first = transcript.firstElementChild;
    if (!first || earlier.ariaBusy) return;
    earlier.ariaBusy = "true";
    const path = `${earlier.dataset.source}?before=${first.id.replace("item-", "")}`;
    const html = await get(path)
      .then((response) => response.text())
      .catch(() => null);
    earlier.ariaBusy = null;
    if (html === null || transcript.firstElementChild?.id !== first.id) return;
    const fromEnd = scroller.scrollHeight - scroller.scrollTop;
    transcript.prepend(parse(html));
    earlier.hidden = html === "";
    scroller.scrollTop = scroller.scrollHeight - fromEnd;
    // The top may still be near.
    observer.unobserve(earlier);
    observer.observe(earlier);
  };
  const near = { root: scroller, rootMargin: "300px" };
  const observer = new IntersectionObserver((seen) => seen.at(-1)?.isIntersecting && load(), near);
  observer.observe(earlier);
  earlier.addEventListener("click", load);
}
