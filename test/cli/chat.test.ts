import { approvalStage, input, llmStage, openai, pipeline, pipelineTool } from "restage";
import { expect } from "vitest";
import { z } from "zod";
import { call, define, holdNextAnswer, lines, sent, serveAgent } from "../sessions/agent.js";
import { test } from "../support/rig.js";
import { launch, launchInTerminal } from "./restage.js";

const [CTRL_C, CTRL_D] = ["\x03", "\x04"];
const argsFor = (session, ...more) => ["chat", "agent", "--session", session.id, ...more];
const refund = () => define("refund", ({ order }) => `Refunded ${order}.`, { approval: true });

test("piped lines are turns, a retry is marked, and no text drives the terminal", async ({ rig }) => {
  const tools = [define("look", () => "\x1b[2Jfound")];
  const { session } = await serveAgent(rig, { tools, retry: { initialInterval: 1 } });
  rig.sim.next(
    { text: "Looking.", toolCalls: [call("look", { order: "\x9b2J" })] },
    { chunks: ["Wrong", " start"], streamError: { code: "server_error", afterChunks: 2 } },
    { text: "\x1b]0;title\x07Here\r", citations: [{ url: "https://example.com/", title: "\x1b[1mPage" }] },
    { httpError: { status: 400, message: "\x1b[2JBad" } },
  );
  const options = { env: rig.env, input: "one\n\ntwo\r\nthree" };
  const { stdout, stderr, all, exitCode } = await launch(argsFor(session, "--tag", "tenant=acme"), options).done;

  expect(stdout.split("\n")).toEqual([
    ...["Looking.", "Wrong start", "[That attempt failed, and its text does not count.]"],
    ...["\\u001b]0;title\\u0007Here\\u000d", "Re: three"],
  ]);
  for (const text of ["● look {", "✓ look \\u001b[2Jfound", "Page https://example.com/", "restage show"]) {
    expect(stderr).toContain(text);
  }
  expect(stderr).toContain(`--session ${session.id} --tag tenant=acme`);
  expect(all).not.toMatch(/(?!\n)\p{Cc}/u);
  expect(exitCode).toBe(1);
  expect((await session.turns()).map(({ status }) => status)).toEqual(["completed", "failed", "completed"]);

  const [rival, unknown] = await Promise.all([
    launch(argsFor(session, "--tag", "tenant=rival"), options).done,
    launch(["chat", "nothing"], options).done,
  ]);
  expect([rival.exitCode, unknown.exitCode]).toEqual([2, 2]);
  expect(rival.all).not.toContain("three");
  expect(unknown.stderr).toContain('"nothing"');
});

test("a sub-agent's questions are asked, and one that is left open is picked up later", async ({ rig }) => {
  const order = input(z.object({ order: z.string() }));
  const amount = approvalStage("amount", { needs: { order }, question: "How much?", answer: z.number() });
  const pay = llmStage("pay", { needs: { amount }, model: openai("gpt-5.4"), prompt: "Pay", tools: [refund()] });
  const clerk = pipeline("clerk", { version: "1", input: order, output: pay });
  const { session } = await serveAgent(rig, { tools: [pipelineTool(clerk, { description: "Pays." })] });
  const refunds = ["A", "B"].map((order) => ({ toolCalls: [call("refund", { order })] }));
  rig.sim.next("Hello.", { toolCalls: [call("clerk", { order: "A" })] }, ...refunds, "Paid.", "Done.");

  const first = await launch(argsFor(session), { env: rig.env, input: 'Hi\nRefund\nfive\n"5"\n5\ny\n' }).done;
  expect(first.stderr).toMatch(/asks "How much\?"\nThat is not JSON.*\n.*number/);
  expect(first.stderr).toMatch(/ {4}✓ refund Refunded A\.\n.*\nApprove refund {"order":"B"}\?\nThe turn had not ended/);
  expect(first.exitCode).toBe(1);

  const second = await launch(argsFor(session), { env: rig.env, input: "Too late\n" }).done;
  expect(second.stderr).toContain("> Hi\nHello.\n> Refund\n");
  expect(second.stderr.match(/Approve.*|asks/g)).toEqual(['Approve refund {"order":"B"}?']);
  expect(second).toMatchObject({ stdout: "Done.", exitCode: 0 });
  expect(sent(rig.sim.ledger[4]).at(-1)).toMatch(/denied.*Too late/);
});

test("in a terminal Ctrl-C stops the turn, typing ahead approves nothing, and Ctrl-D leaves", async ({ rig }) => {
  const { session } = await serveAgent(rig, { tools: [refund()] });
  const chat = launchInTerminal(argsFor(session), { env: rig.env });
  const type = (keys) => chat.done.stdin.write(keys);
  await chat.prints("> ");
  holdNextAnswer(rig);
  type("one\r");
  await chat.prints("w2");
  type(CTRL_C);
  await chat.prints("Stopped.");

  const asked = Promise.withResolvers();
  rig.sim.next({ toolCalls: [call("refund", { order: "A" })], holdQueued: asked.promise }, "Not refunded.");
  const last = holdNextAnswer(rig);
  type("two\ryes\r");
  await chat.prints("yes");
  asked.resolve();
  await chat.prints("why not: ");
  // Someone else answers, and the question goes away.
  const run = await session.current();
  await run.answer((await run.status()).waiting[0].approvalId, false);
  await chat.prints("w2");
  type(CTRL_D);
  expect((await chat.done).exitCode).toBe(0);

  last.release();
  await expect.poll(() => session.current()).toBeUndefined();
  expect(lines(await session.messages())).toEqual([
    ...["user: one", "assistant: w0 w1 w2 ", "user: two", "assistant: ", expect.stringContaining("denied")],
    ...["assistant: Not refunded.", "user: yes", "assistant: w0 w1 w2 w3 w4 w5 "],
  ]);
});

test("a running turn is picked up, a Ctrl-C that comes as two signals stops it, and another leaves", async ({
  rig,
}) => {
  const { session } = await serveAgent(rig);
  holdNextAnswer(rig);
  await session.send("one");
  const chat = launch(argsFor(session), { env: rig.env });
  await chat.prints("w0 w1 w2");
  chat.done.kill("SIGINT");
  chat.done.kill("SIGINT");
  await chat.prints("Stopped.");
  expect(rig.sim.ledger[0].status).toBe("cancelled");

  const pressing = setInterval(() => chat.done.kill("SIGINT"), 300);
  const { exitCode, stderr } = await chat.done.finally(() => clearInterval(pressing));
  expect(exitCode).toBe(130);
  expect(stderr).toContain(`restage chat agent --session ${session.id}`);
});
