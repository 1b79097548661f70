import { expect } from "vitest";
import { openPage } from "../support/browser.js";
import { test } from "../support/rig.js";
import { latch } from "../support/watch.js";
import { buildExample } from "./next-app.js";

const PIPELINE = new URL("../../examples/assistant/pipeline.ts", import.meta.url);
const POLICY = { url: "https://example.com/returns", title: "Returns and refunds" };

const call = (name, id) => ({ toolCalls: [{ name, arguments: { id } }] });

/** An answer that pauses between its two halves. */
function held(first, rest, more = {}) {
  const until = latch();
  return { reply: { chunks: [first, rest], hold: { afterChunks: 1, until }, ...more }, release: until.release };
}

/** The page as its user works it. */
function userOf(page) {
  /** Each text, each tool's state, and each answer's ending. */
  const lines = () => page.locator("article :is(p, em, small)").allTextContents();
  const button = (name) => page.getByRole("button", { name, exact: true });
  return {
    lines,
    press: (name) => button(name).click(),
    isFree: () => button("Regenerate").waitFor(),
    sees: (...last) => expect.poll(async () => (await lines()).slice(-last.length)).toEqual(last),
    async say(text) {
      await page.getByLabel("Message").fill(text);
      await button("Send").click();
    },
  };
}

test("the example's page ends right through approvals, reloads, kills, a stop and a retry", async ({ rig }) => {
  const [app, worker, page] = await Promise.all([buildExample(), rig.spawn(PIPELINE), openPage()]);
  expect(app.buildLog).not.toMatch(/warning/i);
  const server = await app.serve(rig.env);
  const { lines, press, isFree, sees, say } = userOf(page);
  const pageErrors = [];
  page.on("pageerror", (error) => pageErrors.push(error));
  await page.goto(app.url);

  // An approval, a reload in mid-answer, and the death of the worker and then of the web server.
  const refunded = held("I am sorry about the teapot. ", "The $24 is on its way back to your card.", {
    citations: [POLICY],
  });
  rig.sim.next(call("find_order", "A-100"), call("refund", "A-100"), refunded.reply);
  await say("Order A-100 arrived broken. Can I have a refund?");
  await sees("Done", "Needs your approval");
  await press("Approve");
  await sees("Done", "Done", "I am sorry about the teapot. ");
  await page.reload();
  await sees("Done", "Done", "I am sorry about the teapot. ");
  await Promise.all([worker.kill(), server.kill()]);
  await page.getByText("Reconnecting…").waitFor();
  const [successor] = await Promise.all([rig.spawn(PIPELINE), app.serve(rig.env)]);
  refunded.release();
  await isFree();
  expect(await page.getByRole("link", { name: POLICY.title }).getAttribute("href")).toBe(POLICY.url);

  // Stop keeps what was shown.
  rig.sim.next(held("Warm the pot first, then", " never mind.").reply);
  await say("How do I brew oolong?");
  await sees("Warm the pot first, then");
  await press("Stop");
  await sees("Warm the pot first, then", "Stopped");

  // An approval outlives a reload, and can be denied. The attempt that follows fails half way.
  const failing = held("A first attempt", " that fails", { streamError: { code: "server_error", afterChunks: 2 } });
  const second = held("A second", " attempt.");
  rig.sim.next(call("refund", "A-101"), failing.reply, second.reply);
  await say("Please refund A-101 too.");
  await sees("Needs your approval");
  await page.reload();
  await sees("Needs your approval");
  // SCREENSHOT=docs/images/assistant.png makes the manual's picture.
  if (process.env.SCREENSHOT) {
    await page.setViewportSize({ width: 860, height: 800 });
    await page.screenshot({ path: process.env.SCREENSHOT });
  }
  await press("Deny");
  await sees("Denied", "A first attempt");
  failing.release();
  await sees("Denied", "A second");
  second.release();
  await sees("Denied", "A second attempt.");

  // The turn ends after the page has loaded the history, and before it asks for the stream.
  const regenerated = held("<img src=x> ", "**stays text**", {
    citations: [{ url: "javascript:0", title: "No link" }],
  });
  rig.sim.next(regenerated.reply);
  await press("Regenerate");
  await sees("Denied", "<img src=x> ");
  const finishFirst = async (route) => {
    regenerated.release();
    await expect.poll(async () => (await page.request.get(route.request().url())).status()).toBe(204);
    await route.continue();
  };
  await page.route("**/stream", finishFirst, { times: 1 });
  await page.reload();
  await isFree();
  expect(await page.locator("article :is(img, a)").allTextContents()).toEqual([POLICY.title]);

  // A message that never arrived is not lost, and a turn that waits for an approval can be stopped.
  rig.sim.next(call("refund", "A-102"));
  await page.route("**/api/chat", (route) => route.abort(), { times: 1 });
  await say("And A-102");
  await press("Send again");
  await sees("And A-102", "Needs your approval");
  await press("Stop");

  const conversation = [
    ...["Order A-100 arrived broken. Can I have a refund?", "Done", "Done", refunded.reply.chunks.join("")],
    ...["How do I brew oolong?", "Warm the pot first, then", "Stopped"],
    ...["Please refund A-101 too.", "Denied", "<img src=x> **stays text**", "And A-102", "Failed", "Stopped"],
  ];
  await isFree();
  expect(await lines()).toEqual(conversation);
  await page.reload();
  await isFree();
  expect(await lines()).toEqual(conversation);
  expect(pageErrors).toEqual([]);
  expect((worker.log() + successor.log()).match(/Refunding \S+/g)).toEqual(["Refunding A-100"]);
  expect(rig.sim.ledger.map(({ status }) => status)).toEqual([
    ...["completed", "completed", "completed", "cancelled"],
    ...["completed", "failed", "completed", "completed", "completed"],
  ]);
}, 400_000);
