// Real jobs on the page. With SCREENSHOTS set to a folder, each view is saved there.

import assert from "node:assert/strict";
import { once } from "node:events";
import { after, test } from "node:test";

import { Machine, SIZES, call, flaws, launch, until, visit } from "./support.mjs";

const browser = await launch();
after(() => browser.close());

const CART = `def total(items, discount=0):
    """The price of a cart, in cents."""
    amount = sum(item.price for item in items)
    return amount - discount


def is_empty(items):
    return not items
`;
const PNG = Buffer.from(
  "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==",
  "base64",
);

const button = (page, name) => page.getByRole("button", { name, exact: true });
const link = (page, name) => page.getByRole("link", { name, exact: true });
const sees = (page, text) => page.getByText(text).filter({ visible: true }).first().waitFor();
const sessionOf = (page) => page.url().split("/")[4];

async function setUp(t, size, replies, machine = new Machine()) {
  t.after(() => machine.end());
  machine.model = machine.script(replies);
  const page = await visit(browser, await machine.serve("-m", machine.model), SIZES[size]);
  t.after(() => page.context().close());
  return { machine, page };
}

async function start(page, task, mode = "ask") {
  await page.goto(new URL("/new", page.url()).href);
  await page.getByLabel("Task").fill(task);
  await page.locator("[name=mode]").selectOption(mode);
  await button(page, "Start").dblclick();
  await page.waitForURL("**/s/*");
}

async function say(page, text) {
  await page.getByLabel("Message").fill(text);
  await page.locator("#send").click();
}

async function inspect(page, name) {
  for (const colorScheme of ["light", "dark"]) {
    await page.emulateMedia({ colorScheme });
    const file = `${name}-${page.viewportSize().width}-${colorScheme}.png`;
    if (process.env.SCREENSHOTS)
      await page.screenshot({ path: `${process.env.SCREENSHOTS}/${file}` });
    assert.deepEqual([...(await flaws(page)), ...page.faults], [], file);
  }
}

for (const size of Object.keys(SIZES)) {
  test(`${size}: start a task, approve an edit, comment on the diff, rewind and redo`, async (t) => {
    const machine = new Machine();
    machine.write("cart.py", CART);
    machine.commit();
    const usage = (input) => ({ input, output: 200 });
    const tasks = [
      { text: "Find where the total is computed", status: "done" },
      { text: "Count quantities", status: "doing" },
      { text: "Run the tests", status: "todo" },
    ];
    const change = { old_string: "item.price for", new_string: "item.price * item.quantity for" };
    const { page } = await setUp(
      t,
      size,
      [
        { when: "Find the callers", text: "Only `checkout.py` calls it." },
        {
          reasoning: "The total seems to ignore quantities.",
          text: "I will look at the cart first.",
          tools: [
            call("read", { path: "cart.py" }),
            call("agent", { prompt: "Find the callers of total" }),
          ],
          usage: usage(3000),
          delay_ms: 60,
        },
        {
          tools: [call("tasks", { tasks }), call("edit", { path: "cart.py", ...change })],
          usage: usage(9000),
          delay_ms: 90,
        },
        {
          text:
            "The total now **counts quantities**:\n\n" +
            "```python\nsum(item.price * item.quantity for item in items)  # cents\n```\n\n" +
            "| Cart | Total |\n|---|--:|\n| 3 × 250 | 750 |",
          usage: usage(14000),
        },
        { text: "I have not run the tests yet.", usage: usage(14500) },
        { text: "I will add a test for that.", usage: usage(15000) },
      ],
      machine,
    );
    await sees(page, "No sessions yet");
    await inspect(page, "empty");
    await link(page, "New session").click();
    await page.waitForURL("**/new");
    await inspect(page, "new");

    await start(page, "The cart total is wrong for several of one item");
    await sees(page, "Edit cart.py?");
    await sees(page, "Find the callers of total");
    await inspect(page, "question");
    await button(page, "Allow").dblclick();
    await sees(page, "counts quantities");
    assert.match(machine.read("cart.py"), /quantity/);
    await page.locator("summary", { hasText: /^edit/ }).click();
    await page.locator("#transcript .added").waitFor();
    await inspect(page, "session");

    await link(page, "Changes").click();
    await button(page, "Comment on line 3").click();
    await page.getByLabel("Comment", { exact: true }).fill("What if quantity is zero?");
    await inspect(page, "changes");
    await button(page, "Send comment").click();
    await sees(page, "Sent: What if");
    await link(page, "Chat").click();
    await sees(page, "I will add a test");
    await sees(page, "On cart.py, line 3");

    await link(page, "Timeline").click();
    await page.waitForURL("**/timeline");
    await inspect(page, "timeline");
    await link(page, "Changes").click();
    await page.locator("summary", { hasText: "The whole session" }).click();
    await page.getByRole("link", { name: "Turn 1" }).click();
    await page.waitForURL("**turn=*");
    await page.locator("summary", { hasText: "Rewind" }).click();
    await inspect(page, "rewind");
    await button(page, "Files and conversation").click();
    await sees(page, "Rewound to before turn 1");
    assert.equal(machine.read("cart.py"), CART);
    await button(page, "Redo").click();
    await sees(page, "I will add a test");
    assert.match(machine.read("cart.py"), /quantity/);
    assert.equal(machine.run("sessions", "list").match(/cart total/g).length, 1);

    await page.goto(`${machine.base}/?q=quantity+is+zero`);
    await sees(page, "What if quantity is zero?");
    await page.goto(`${machine.base}/browsers`);
    await button(page, "Sign in another browser").click();
    await page.locator(".qr").waitFor();
    await inspect(page, "browsers");
  });

  test(`${size}: the overview answers what a terminal's session asks`, async (t) => {
    const machine = new Machine();
    machine.write("Makefile", "");
    machine.commit();
    const { page } = await setUp(t, size, [{ text: "All 41 tests pass." }], machine);
    machine.run("-p", "-m", machine.model, "--until", "true", "Fix the flaky checkout test");
    const slow = machine.script([{ tools: [call("bash", { command: "sleep 100" })] }]);
    machine.start("-p", "-m", slow, "Upgrade the payment library");
    const asks = machine.script([
      { tools: [call("bash", { command: "mkdir migrations && touch migrations/002.sql" })] },
      { tools: [call("ask", { question: "Which database?", choices: ["PostgreSQL", "SQLite"] })] },
      { text: "Done." },
    ]);
    const screen = machine.terminal(
      "--permission-mode",
      "ask",
      "-m",
      asks,
      "Add a table for coupons",
    );

    for (const text of [
      "Waiting for you",
      "bash sleep 100",
      "Goal met: true",
      "main",
      "1 waiting",
    ]) {
      await sees(page, text);
    }
    assert.match(await page.title(), /^\(1\)/);
    await inspect(page, "overview");
    await button(page, "Allow").click();
    await button(page, "SQLite").click();
    await sees(page, "Done.");
    await until(() => screen().includes("Done."));
    assert.equal(machine.read("migrations/002.sql"), "");
    await page.getByText("Waiting for you").waitFor({ state: "detached" });
  });
}

test("a killed server loses no text and no draft, and what was sent meanwhile runs once", async (t) => {
  const text = Array.from({ length: 400 }, (_, number) => `w${number}`).join(" ");
  const { machine, page } = await setUp(t, "desktop", [{ text, chunks: 400, delay_ms: 50 }]);
  await start(page, "Count");
  await sees(page, "w50 ");
  machine.server.kill("SIGKILL");
  await sees(page, "Reconnecting");
  machine.write(machine.model.replace("script/", ""), JSON.stringify([{ text: "Back again." }]));
  await say(page, "Are you there?");
  await sees(page, "This is not sent yet");
  await machine.serve();
  await sees(page, "Back again.");
  await sees(page, "Interrupted, since bingo stopped");

  const before = await page.locator("#transcript").innerText();
  assert.equal(before.match(/w0 w1 /g).length, 1);
  assert.equal(before.match(/Are you there/g).length, 1);
  await page.getByLabel("Message").fill("half a thought");
  await page.reload();
  assert.equal(await page.locator("#transcript").innerText(), before);
  assert.equal(await page.getByLabel("Message").inputValue(), "half a thought");
});

test("by keyboard: completion, an image, steering, the queue and an interrupt", async (t) => {
  const { machine, page } = await setUp(t, "desktop", [
    { tools: [call("bash", { command: "sleep 100" })] },
    { text: "Seen." },
  ]);
  machine.write("docs/notes.md", "the notes");
  await start(page, "Wait", "bypass");
  await sees(page, "sleep 100");
  await page.keyboard.type("/stat");
  await sees(page, "Show the session");
  await page.keyboard.press("Tab");
  await page.keyboard.press("Enter");
  await sees(page, "Folder");

  await page.keyboard.type("later");
  await page.keyboard.press("Tab");
  await page.keyboard.press("Tab");
  await page.keyboard.press("Enter");
  await sees(page, "Queued: later");
  await button(page, "Withdraw").press("Enter");
  await page.locator("#queue:focus").waitFor({ state: "attached" });
  await page.getByLabel("Message").focus();
  await page.keyboard.type("see @not");
  await sees(page, "@docs/notes.md");
  await page.keyboard.press("Enter");
  await page.locator("#files").setInputFiles({ name: "a.png", mimeType: "image/png", buffer: PNG });
  await page.keyboard.press("Enter");
  await sees(page, "Steers: see @docs/notes.md");
  await page.keyboard.press("Escape");
  await sees(page, "Seen.");
  await page.waitForFunction(() => document.querySelector("#transcript img")?.naturalWidth === 1);
  assert.match(machine.journal(sessionOf(page)), /the notes/);
  assert.equal(await page.locator("#transcript").getByText("later").count(), 0);
  assert.deepEqual(page.faults, []);
});

test("a long history loads as it is scrolled, with no gap and no double", async (t) => {
  const rounds = Array.from({ length: 70 }, (_, n) => ({
    text: `Step ${n}.`,
    tools: [call("glob", { pattern: `*.${n}` })],
  }));
  const { machine, page } = await setUp(t, "phone", [...rounds, { text: "Step 70." }]);
  machine.run("-p", "-m", machine.model, "The first prompt");
  await page.locator("a.card").click();
  await sees(page, "Step 70.");
  assert.equal(await page.getByText("Step 5.").count(), 0);
  await page.waitForFunction(() => {
    document.getElementById("scroller").scrollTop = 0;
    return document.getElementById("earlier").hidden;
  });
  const steps = await page.locator("#transcript .prose").allInnerTexts();
  assert.deepEqual(
    steps,
    Array.from({ length: 71 }, (_, n) => `Step ${n}.`),
  );
});

test("a task with a goal runs in a worktree, and a wrong folder loses nothing", async (t) => {
  const machine = new Machine();
  machine.write("a", "");
  machine.commit();
  const { page } = await setUp(
    t,
    "desktop",
    [
      { text: "Done?" },
      { tools: [call("write", { path: "proof", content: "x" })] },
      { text: "Done." },
    ],
    machine,
  );
  await link(page, "New session").click();
  await page.getByLabel("Task").fill("Make the proof");
  await page.locator("[name=folder]").fill("/no/such/folder");
  await button(page, "Start").click();
  await page.getByRole("alert").waitFor();
  await page.locator("[name=folder]").fill(machine.project);
  await page.locator("[name=mode]").selectOption("edits");
  await page.getByLabel("Goal").fill("grep x proof");
  await page.getByLabel("Worktree").fill("side");
  await button(page, "Start").click();
  await sees(page, /goal is met/i);
  assert.equal(machine.read(".bingo/worktrees/side/proof"), "x");
});

test("hostile text in any field is only text", async (t) => {
  const markup =
    `"'><img src=x class=injected onerror=alert(1)>` + "<svg class=injected onload=alert(2)>";
  const text =
    `${markup}</textarea></title></pre><script class=injected>alert(3)</script> ` +
    "![a](http://127.0.0.1:9/a.png) [b](javascript:alert(4)) \u202e";
  const machine = new Machine(markup);
  const replies = [
    { when: "injected task", text },
    {
      reasoning: text,
      text: `${text}\n\n\`\`\`${markup}\n${text}\n\`\`\`\n\n| ${markup} |\n|--|\n| ${markup} |`,
      tools: [
        call(text, { [text]: text }),
        call("tasks", { tasks: [{ text, status: "doing" }] }),
        call("agent", { prompt: `${markup} injected task` }),
        call("write", { path: `${markup}.js`, content: text }),
        call("read", { path: `${markup}.js` }),
        call("ask", { question: text, choices: [text] }),
        call("bash", { command: `rm x # ${text}`, reason: text }),
      ],
    },
    { status: 400, body: text },
  ];
  const { page } = await setUp(t, "phone", replies, machine);
  const check = async () => {
    for (const fold of await page
      .locator("details:not([open]):not(.menu) > summary")
      .elementHandles()) {
      await fold.evaluate((summary) => summary.click());
    }
    await page.waitForFunction(() => !document.querySelector(".unfolded:empty"));
    assert.equal(await page.locator(".injected, img, a[href^=javascript]").count(), 0);
    assert.equal((await page.locator("body").innerText()).includes("\u202e"), false);
    assert.deepEqual([...(await flaws(page)), ...page.faults], [], page.url());
  };
  await start(page, text);
  const session = page.url();
  for (const answer of [/^Allow$/, /onerror/, /^Deny$/]) {
    await page.goto(machine.base);
    await page.locator(".question").getByRole("button", { name: answer }).first().waitFor();
    await check();
    await page.goto(session);
    await check();
    const choice = page.locator(".question").getByRole("button", { name: answer }).first();
    const question = await choice.elementHandle();
    await choice.click();
    await question.waitForElementState("hidden");
  }
  await sees(page, "The turn failed");
  await check();
  for (const view of [
    `${session}/changes`,
    `${session}/timeline`,
    `${machine.base}/new?folder=${encodeURIComponent(text)}`,
    `${machine.base}/?q=${encodeURIComponent(markup)}`,
    `${machine.base}/s/${encodeURIComponent(text)}`,
  ]) {
    await page.goto(view);
    await check();
  }
});

test("a browser that is revoked is signed out while it watches", async (t) => {
  const { machine, page } = await setUp(t, "desktop", [{ text: "Hi." }]);
  await sees(page, "No sessions yet");
  machine.run("web", "revoke", machine.run("web", "list").split(" ")[0]);
  await sees(page, "This browser is not signed in");
  await inspect(page, "signed-out");
});

test("watching a script changes nothing: it denies its question, exits and lets go", async (t) => {
  const replies = [
    {
      text: "word ".repeat(40),
      chunks: 40,
      delay_ms: 100,
      tools: [call("bash", { command: "touch made" })],
    },
    { text: "It was denied." },
  ];
  const { machine, page } = await setUp(t, "desktop", replies);
  const exit = once(machine.start("-p", "-m", machine.model, "Make it"), "exit");
  await page.locator("a.card").click();
  await sees(page, "It was denied.");
  assert.deepEqual(await exit, [0, null]);
  await until(() => machine.run("sessions", "delete", sessionOf(page)) !== undefined);
  await sees(page, /no session/i);
});

test("a typed redo, a stale rewind, a double tap in the queue and a forged key do no harm", async (t) => {
  const { machine, page } = await setUp(t, "phone", [{ text: "The first answer." }]);
  await start(page, "The first prompt", "bypass");
  await sees(page, "The first answer.");
  const session = page.url();
  await say(page, "/rewind 1");
  await page.getByText("The first answer.").waitFor({ state: "detached" });
  await say(page, "/redo");
  await sees(page, "The first answer.");

  await link(page, "Changes").click();
  await page.locator("summary", { hasText: "Rewind" }).click();
  machine.run("-p", "-c", "A later prompt");
  await button(page, "Files and conversation").click();
  await sees(page, "has had another turn");

  await page.goto(`${machine.base}/#key=forged`);
  await page.locator("a.card").waitFor();
  await page.goto(session);
  await say(page, "!sleep 100");
  for (const text of ["one", "two", "three"]) {
    await page.waitForFunction(() => !document.querySelector("#composer textarea").value);
    await page.getByLabel("Message").fill(text);
    await button(page, "Queue").click();
    await sees(page, `Queued: ${text}`);
  }
  const { x, y } = await button(page, "Withdraw").last().boundingBox();
  await page.touchscreen.tap(x + 5, y + 5);
  await page.getByText("Queued: three").waitFor({ state: "detached" });
  await page.touchscreen.tap(x + 5, y + 5);
  await page.waitForTimeout(700);
  assert.equal(await button(page, "Withdraw").count(), 2);
});
