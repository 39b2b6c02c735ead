// Requests to bingo. One that gets no answer is sent again under the same id, and so acts once.

const RETRY_MS = 1000;
const MOST_TRIES = 60;

/** @typedef {{location: string | null, html: string | null}} Done */

/** Only this origin can read it, while the cookie also goes to the host's other ports. */
export function storedKey() {
  return localStorage.getItem("key") ?? "none";
}

/**
 * @param {string} path
 * @param {RequestInit} request
 * @returns {Promise<Response>}
 */
export function signedFetch(path, request = {}, key = storedKey()) {
  return fetch(path, { ...request, headers: { ...request.headers, "x-bingo-key": key } });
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
  return checked(await signedFetch(path));
}

/**
 * @param {string} path
 * @param {Record<string, unknown>} fields
 * @param {() => void} onRetry
 * @returns {Promise<Done>}
 */
export async function post(path, fields, onRetry) {
  const headers = { "content-type": "application/json" };
  const request = { method: "POST", headers, body: JSON.stringify(fields) };
  for (let tries = 0; tries < MOST_TRIES; tries += 1) {
    const response = await signedFetch(path, request).catch(() => null);
    if (response && response.status < 502) return (await checked(response)).json();
    onRetry();
    await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
  }
  throw new Unreachable("bingo cannot be reached. Nothing is lost: send it again later.");
}

/** The request may or may not have been carried out. */
export class Unreachable extends Error {}
