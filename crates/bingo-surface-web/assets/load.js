// A browser cannot add the key to a navigation, so this fetches the page with it and shows that.

import { signedFetch } from "./server.js";

/** The link that signs a browser in leaves a key in the address. So can any other link. */
async function fetchPage() {
  const offered = new URLSearchParams(location.hash.slice(1)).get("key");
  if (offered !== null) {
    history.replaceState(null, "", location.pathname + location.search);
    const response = await signedFetch(location.href, {}, offered).catch(() => null);
    if (response?.ok) {
      localStorage.setItem("key", offered);
      return response;
    }
  }
  return signedFetch(location.href);
}

const response = await fetchPage();
const text = await response.text();
if (response.headers.get("content-type")?.startsWith("text/html")) {
  const page = new DOMParser().parseFromString(text, "text/html");
  document.title = page.title;
  document.body = page.body;
  await import("./app.js");
  document.querySelector("textarea[autofocus]")?.closest("label")?.control?.focus();
} else {
  document.body.textContent = text;
}
performance.mark("usable");
