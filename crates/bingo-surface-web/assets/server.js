// Requests to bingo. One that gets no answer is sent again under the same id, and so acts once.

const RETRY_MS = 1000;
const MOST_TRIES = 60;

/** @typedef {{location: string | null, html: string | null}} Done */

/** The link that signs a browser in leaves a key in the address. */
export function keepKey() {
  const key = new URLSearchParams(location.hash.slice(1)).get("key");
  if (key) {
    localStorage.setItem("key", key);
    history.replaceState(null, "", location.pathname);
  }
}

/** @returns {string} */
export function newIntent() {
  return `web-${crypto.getRandomValues(new Uint32Array(4)).join("-")}`;
}

/**
 * Only for HTML that bingo has rendered.
 * @param {string} html
 * @returns {DocumentFragment}
 */
export function parse(html) {
  const template = document.createElement("template");
  template.innerHTML = html;
  return template.content;
}

/**
 * @param {Response} response
 * @returns {Promise<Response>}
 */
async function checked(response) {
  if (response.ok) return response;
  if (response.status === 413) throw new Error("That is past the limit of 32 MiB.");
  const text = await response.text();
  const isPage = response.headers.get("content-type")?.startsWith("text/html");
  const parts = isPage ? [...parse(text).querySelectorAll("main > *")] : [];
  const lines = parts.map((part) => part.textContent).filter(Boolean);
  throw new Error(lines.join(". ") || text || `The server answered ${response.status}.`);
}

/**
 * @param {string} path
 * @returns {Promise<Response>}
 */
export async function get(path) {
  return checked(await fetch(path));
}

/**
 * @param {string} path
 * @param {Record<string, unknown>} fields
 * @returns {Promise<Done>}
 */
export async function post(path, fields) {
  const key = localStorage.getItem("key") ?? "";
  const headers = { "content-type": "application/json", "x-bingo-key": key };
  const request = { method: "POST", headers, body: JSON.stringify(fields) };
  for (let tries = 0; tries < MOST_TRIES; tries += 1) {
    const response = await fetch(path, request).catch(() => null);
    if (response && response.status < 502) return (await checked(response)).json();
    await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
  }
  throw new Unreachable("bingo cannot be reached. Nothing is lost: send it again later.");
}

/** The request may or may not have been carried out. */
export class Unreachable extends Error {}
