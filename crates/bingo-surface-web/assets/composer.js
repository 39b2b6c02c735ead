// The composer's keys, its completions and its images.

import { get } from "./server.js";

export class Composer {
  /** @type {Map<HTMLElement, File>} */
  #images = new Map();
  #selected = 0;

  /** @param {HTMLFormElement} form */
  constructor(form) {
    this.form = form;
    this.field = /** @type {HTMLTextAreaElement} */ (form.querySelector("textarea"));
    this.menu = /** @type {HTMLElement} */ (form.querySelector("#completions"));
    const files = /** @type {HTMLInputElement} */ (form.querySelector("#files"));

    this.field.addEventListener("input", () => this.#complete());
    this.field.addEventListener("keydown", (event) => this.#press(event));
    this.field.addEventListener("blur", () => this.#offer([]));
    this.field.addEventListener("paste", (event) => this.#attach(event.clipboardData?.files));
    // The field keeps the focus, so a phone keeps its keyboard.
    this.menu.addEventListener("mousedown", (event) => event.preventDefault());
    form.querySelector("#attach")?.addEventListener("click", () => files.click());
    files.addEventListener("change", () => {
      this.#attach(files.files);
      files.value = "";
    });
    if (matchMedia("(hover: hover)").matches) this.field.focus();
  }

  get isEmpty() {
    return !this.field.value.trim() && this.#images.size === 0;
  }

  /** @returns {Promise<string[]>} Each in base64. */
  images() {
    return Promise.all([...this.#images.values()].map(base64));
  }

  clearImages() {
    for (const thumbnail of this.#images.keys()) thumbnail.click();
  }

  /** @param {FileList | null | undefined} files */
  #attach(files) {
    for (const file of [...(files ?? [])].filter((it) => it.type.startsWith("image/"))) {
      const image = new Image();
      image.src = URL.createObjectURL(file);
      image.alt = `Remove ${file.name}`;
      const thumbnail = document.createElement("button");
      thumbnail.type = "button";
      thumbnail.append(image);
      thumbnail.addEventListener("click", () => {
        this.#images.delete(thumbnail);
        thumbnail.remove();
        URL.revokeObjectURL(image.src);
      });
      this.#images.set(thumbnail, file);
      this.form.querySelector("#images")?.append(thumbnail);
    }
  }

  /** @param {KeyboardEvent} event */
  #press(event) {
    if (event.isComposing) return;
    const options = [...this.menu.children];
    const chosen = options[this.#selected];
    const step = { ArrowDown: 1, ArrowUp: options.length - 1 }[event.key];
    const isTyped = chosen?.firstChild?.textContent === this.#word();
    const isEnter = event.key === "Enter" && !event.shiftKey;
    if (chosen && step !== undefined) {
      this.#select((this.#selected + step) % options.length);
    } else if (chosen instanceof HTMLElement && (event.key === "Tab" || (isEnter && !isTyped))) {
      chosen.click();
    } else if (event.key === "Escape") {
      if (chosen) this.#offer([]);
      else document.querySelector("#stop button")?.dispatchEvent(new MouseEvent("click"));
    } else if (isEnter && matchMedia("(hover: hover)").matches) {
      // On a phone Enter is the only way to a new line.
      this.#offer([]);
      this.form.requestSubmit(document.getElementById("send"));
    } else {
      return;
    }
    event.preventDefault();
  }

  /** The `/command` or `@path` that ends at the caret. */
  #word() {
    const before = this.field.value.slice(0, this.field.selectionStart);
    return before.match(/^\/\S*$|(?<=^|\s)@\S*$/)?.[0] ?? "";
  }

  async #complete() {
    const word = this.#word();
    const path = `${this.form.getAttribute("action")}/complete?q=${encodeURIComponent(word)}`;
    const request = word ? get(path).then((response) => response.json()) : Promise.resolve([]);
    const found = await request.catch(() => []);
    if (word === this.#word()) this.#offer(found);
  }

  /** @param {[text: string, remark: string][]} found */
  #offer(found) {
    const options = found.map(([text, remark], place) => {
      const option = document.createElement("li");
      option.id = `completion-${place}`;
      option.role = "option";
      option.appendChild(document.createElement("code")).textContent = text;
      option.appendChild(document.createElement("span")).textContent = remark;
      option.addEventListener("click", () => {
        const end = this.field.selectionStart;
        const gap = text.endsWith("/") ? "" : " ";
        this.field.setRangeText(text + gap, end - this.#word().length, end, "end");
        this.field.dispatchEvent(new Event("input", { bubbles: true }));
      });
      return option;
    });
    this.menu.replaceChildren(...options);
    this.menu.hidden = options.length === 0;
    this.#select(0);
  }

  /** @param {number} place */
  #select(place) {
    this.#selected = place;
    this.field.removeAttribute("aria-activedescendant");
    [...this.menu.children].forEach((option, own) => {
      option.ariaSelected = String(own === place);
      if (own !== place) return;
      this.field.setAttribute("aria-activedescendant", option.id);
      option.scrollIntoView({ block: "nearest" });
    });
  }
}

/**
 * @param {File} file
 * @returns {Promise<string>}
 */
function base64(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.addEventListener("load", () => resolve(String(reader.result).replace(/^.*?,/, "")));
    reader.addEventListener("error", () => reject(reader.error));
    reader.readAsDataURL(file);
  });
}
