// The real binary in a scratch home, and Chromium to look at it with.
// BINGO_BIN names the binary. The packages come from `npm ci --prefix .ci/web`.

import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import { createRequire } from "node:module";
import os from "node:os";
import path from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";

const repository = fileURLToPath(new URL("../../../..", import.meta.url));
const require = createRequire(path.join(repository, ".ci/web/"));
const program = path.resolve(process.env.BINGO_BIN ?? path.join(repository, "target/debug/bingo"));

export const SIZES = {
  desktop: { viewport: { width: 1280, height: 800 } },
  phone: { viewport: { width: 360, height: 740 }, hasTouch: true, isMobile: true },
};

export function launch() {
  const folders = process.env.PATH.split(":");
  const names = ["chromium", "chromium-browser", "google-chrome"];
  const candidates = names.flatMap((name) => folders.map((folder) => path.join(folder, name)));
  const executablePath = process.env.CHROMIUM ?? candidates.find(fs.existsSync);
  if (!executablePath) throw new Error("put chromium on PATH, or name it in CHROMIUM");
  return require("playwright-core").chromium.launch({ executablePath });
}

export const call = (name, input) => ({ name, input });

/** Waits until `holds` gives true, and does not throw. */
export async function until(holds) {
  for (let tries = 0; tries < 200; tries += 1) {
    if (
      await Promise.resolve()
        .then(holds)
        .catch(() => false)
    )
      return;
    await sleep(100);
  }
  throw new Error(`it never held: ${holds}`);
}

export class Machine {
  #children = [];
  #scripts = 0;

  constructor(projectName = "shop") {
    this.root = fs.realpathSync(fs.mkdtempSync(path.join(os.tmpdir(), "bingo-")));
    this.project = path.join(this.root, projectName);
    fs.mkdirSync(this.project);
    const env = { PATH: "/usr/bin:/bin", HOME: this.root, BINGO_HOME: `${this.root}/data` };
    this.options = { cwd: this.project, env };
  }

  write(name, content) {
    const file = path.resolve(this.project, name);
    fs.mkdirSync(path.dirname(file), { recursive: true });
    fs.writeFileSync(file, content);
    return file;
  }

  read(name) {
    return fs.readFileSync(path.resolve(this.project, name), "utf8");
  }

  /** Gives the value for `--model`. */
  script(replies) {
    this.#scripts += 1;
    return `script/${this.write(`../model-${this.#scripts}.json`, JSON.stringify(replies))}`;
  }

  commit() {
    const git = "git -c user.name=bingo -c user.email=bingo@localhost";
    const line = `git init -qb main && git add . && ${git} commit -qm Start`;
    execFileSync("sh", ["-c", line], this.options);
  }

  run(...words) {
    const stdio = ["ignore", "pipe", "pipe"];
    return execFileSync(program, words, { ...this.options, stdio, maxBuffer: 1 << 28 }).toString();
  }

  start(...words) {
    const child = spawn(program, words, { ...this.options, stdio: ["ignore", "pipe", "ignore"] });
    this.#children.push(child);
    return child;
  }

  /** Starts the terminal UI in tmux, and gives a function that reads its screen. */
  terminal(...words) {
    this.#tmux("new-session", "-d", "-x", "100", "-y", "40", program, ...words);
    this.hasTerminal = true;
    return () => this.#tmux("capture-pane", "-p");
  }

  #tmux(...words) {
    return execFileSync("tmux", ["-S", `${this.root}/tmux`, ...words], this.options).toString();
  }

  /** Starts the server, on the same port as before if there was one. */
  async serve(...words) {
    this.server = this.start(
      "web",
      "--listen",
      this.base ? new URL(this.base).port : "0",
      ...words,
    );
    const signal = AbortSignal.timeout(20_000);
    const [link] = await once(createInterface({ input: this.server.stdout }), "line", { signal });
    this.base = new URL(link).origin;
    return link;
  }

  journal(session) {
    return this.read(`../data/sessions/${session}/journal.jsonl`);
  }

  async end() {
    if (this.hasTerminal) this.#tmux("kill-server");
    const running = this.#children.filter((it) => it.exitCode === null && !it.signalCode);
    await Promise.all(running.map((child) => child.kill() && once(child, "exit")));
    fs.rmSync(this.root, { recursive: true, force: true, maxRetries: 5 });
  }
}

/** A signed-in page. `page.faults` gathers errors, dialogs and requests to other hosts. */
export async function visit(browser, link, options) {
  const context = await browser.newContext(options);
  const page = await context.newPage();
  page.setDefaultTimeout(20_000);
  page.faults = [];
  page.on("pageerror", (error) => page.faults.push(error.message));
  page.on("dialog", (dialog) => page.faults.push(dialog.message()) && dialog.dismiss());
  page.on("console", (it) => it.text().includes("Security Policy") && page.faults.push(it.text()));
  page.on("request", (request) => {
    if (new URL(request.url()).origin !== new URL(link).origin) page.faults.push(request.url());
  });
  // A page is there once its loader has fetched it.
  for (const method of ["goto", "reload", "waitForURL"]) {
    const navigate = page[method].bind(page);
    page[method] = async (...given) => {
      await navigate(...given);
      await page.locator("header").waitFor();
    };
  }
  await page.goto(link);
  return page;
}

/** What axe finds serious, and whether the page is wider than its window. */
export async function flaws(page) {
  await page.evaluate(require("axe-core").source);
  const { violations } = await page.evaluate("axe.run()");
  const serious = violations.filter((it) => ["serious", "critical"].includes(it.impact));
  const found = serious.map((it) => `${it.id}: ${it.nodes[0].html} ${it.nodes[0].failureSummary}`);
  const width = await page.evaluate("document.documentElement.scrollWidth");
  return width > page.viewportSize().width ? [...found, `${width} px wide`] : found;
}
