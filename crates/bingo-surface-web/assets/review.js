// Comments on the lines of a diff.

/** @param {HTMLElement} review */
export function takeComments(review) {
  review.addEventListener("click", ({ target }) => {
    if (target instanceof HTMLButtonElement && target.matches(".number")) openComment(target);
  });
  review.addEventListener("keydown", (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    const numbers = [...review.querySelectorAll("button.number")];
    const place = numbers.findIndex((number) => number === event.target);
    const next = step && place >= 0 ? numbers[place + step] : null;
    if (next instanceof HTMLElement) {
      next.focus();
      event.preventDefault();
    }
  });
}

/** @param {HTMLButtonElement} number */
function openComment(number) {
  const template = /** @type {HTMLTemplateElement} */ (document.getElementById("comment"));
  const form = /** @type {HTMLFormElement} */ (template.content.firstChild?.cloneNode(true));
  const path = number.closest(".file")?.getAttribute("data-path");
  const line = number.parentElement?.querySelector("code")?.textContent ?? "";
  form.querySelector("[name=place]")?.setAttribute("value", `${path}, ${number.dataset.place}`);
  form.querySelector("[name=line]")?.setAttribute("value", line);
  form.addEventListener("reset", () => {
    form.remove();
    number.focus();
  });
  form.addEventListener("sent", () => {
    const receipt = document.createElement("p");
    receipt.className = "sent";
    receipt.role = "status";
    const chat = document.createElement("a");
    chat.href = form.getAttribute("action") ?? "";
    chat.textContent = "See the answer";
    receipt.append(`Sent: ${form.querySelector("textarea")?.value} `, chat);
    form.replaceWith(receipt);
    number.focus();
  });
  number.parentElement?.after(form);
  form.querySelector("textarea")?.focus();
  form.scrollIntoView({ block: "nearest" });
}
