// Measures `bingo web` in Chromium: BINGO_BIN=target/release/bingo node scripts/web_bench.mjs
// It needs `npm ci --prefix .ci/web`. The browser, the server and all agents share the machine.

import { once } from "node:events";
import http from "node:http";
import { setTimeout as sleep } from "node:timers/promises";

import {
  Machine,
  SIZES,
  call,
  launch,
  visit,
} from "../crates/bingo-surface-web/tests/browser/support.mjs";

const SESSIONS = 100;
const SAMPLES = 7;
const WATCH_MS = 20_000;

const rank = (values, share) =>
  values.toSorted((a, b) => a - b)[Math.floor((values.length - 1) * share)];

/** Loads a page until its script has run. Nothing is cached, so each load is a first view. */
async function load(page, name, url) {
  const times = [];
  let bytes = 0;
  for (let sample = 0; sample < SAMPLES; sample += 1) {
    await page.goto(url);
    await page.waitForFunction(() => performance.getEntriesByName("usable").length > 0);
    const entries = await page.evaluate(() => performance.getEntries().map((it) => it.toJSON()));
    times.push(entries.find((it) => it.name === "usable").startTime);
    bytes = entries.reduce((sum, it) => sum + (it.transferSize ?? 0), 0);
  }
  console.log(
    `${name}: ${Math.round(bytes / 1000)} KB, usable after ${Math.round(rank(times, 0.5))} ms`,
  );
}

/**
 * Streams 20 deltas a second. Each reply ends in a call that holds the time at which it was sent.
 */
async function reply(request, response) {
  await once(request.resume(), "end");
  const send = (delta, finish_reason) =>
    response.write(`data: ${JSON.stringify({ choices: [{ delta, finish_reason }] })}\n\n`);
  response.writeHead(200, { "content-type": "text/event-stream" });
  await sleep(1000 + Math.random() * 500);
  for (let delta = 0; delta < 60; delta += 1) {
    send({ content: "word " });
    await sleep(50);
  }
  const glob = { name: "glob", arguments: JSON.stringify({ pattern: `at-${Date.now()}` }) };
  send({ tool_calls: [{ index: 0, id: `call-${Date.now()}`, function: glob }] }, "tool_calls");
  response.end("data: [DONE]\n\n");
}

/** Runs in the page. Gives the delay of each call that shows up. */
async function delays(duration) {
  const seen = new Map();
  const start = Date.now();
  new MutationObserver(() => {
    for (const [, time] of document.body.textContent.matchAll(/at-(\d{13})/g)) {
      if (Number(time) > start && !seen.has(time)) seen.set(time, Date.now() - Number(time));
    }
  }).observe(document.body, { childList: true, subtree: true, characterData: true });
  await new Promise((resolve) => setTimeout(resolve, duration));
  return [...seen.values()];
}

function writeSession(machine, rounds) {
  const calls = (round) =>
    Array.from({ length: 9 }, (_, n) => call("glob", { pattern: `${round}.${n}` }));
  const text = "The **parser** now takes this case, and `cargo test` covers it. ".repeat(4);
  const replies = Array.from({ length: rounds }, (_, round) => ({ text, tools: calls(round) }));
  const limits = [
    "--max-rounds",
    "2000",
    "--context-window",
    "100000000",
    "--set",
    "store.sync=false",
  ];
  const model = machine.script([...replies, { text }]);
  return JSON.parse(machine.run("-p", "--output-format", "result", "-m", model, ...limits, "Work"))
    .session;
}

const browser = await launch();
const machine = new Machine();
const model = http.createServer(reply).listen(0, "127.0.0.1");
try {
  await once(model, "listening");
  machine.options.env.OPENAI_BASE_URL = `http://127.0.0.1:${model.address().port}/v1`;
  const page = await visit(browser, await machine.serve(), SIZES.desktop);
  for (const rounds of [10, 1000]) {
    await load(
      page,
      `A session of ${rounds * 10} items`,
      `${machine.base}/s/${writeSession(machine, rounds)}`,
    );
  }
  await load(page, "The overview of 2 sessions", machine.base);

  for (let number = 0; number < SESSIONS; number += 1) {
    machine.start("-p", "-m", "openai-chat/bench", `Task ${number}`);
    await sleep(40);
  }
  await sleep(2000);
  await load(page, `The overview of ${SESSIONS} streaming sessions`, machine.base);
  const all = await page.evaluate(delays, WATCH_MS);
  console.log(
    `It is ${rank(all, 0.5)} ms behind; ` +
      `${rank(all, 0.99)} ms at the 99th percentile of ${all.length} steps`,
  );
} finally {
  await browser.close();
  await machine.end();
  model.close();
}
