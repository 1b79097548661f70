import { randomUUID } from "node:crypto";
import { input, pipeline, pipelineTool, StageError, stage, toolContent } from "restage";
import { chatStage, rules } from "restage/chat";
import { expect } from "vitest";
import { z } from "zod";
import { test } from "../support/rig.js";
import { collect, latch, until, watch } from "../support/watch.js";
import { agent, answered, call, define, holdNextAnswer, lines, sent, serveAgent } from "./agent.js";

test("a turn's result has the messages that it added, and a caller can send them back", async ({ rig }) => {
  const look = define("look", (_, { needs, tags }) => `${tags.tenant} asked ${needs.request.query}`);
  const shout = chatStage("shout", ({ query }) => ({ query: query.toUpperCase() }), { local: true });
  const system = (_, { tags }) => `You work for ${tags.tenant}.`;
  const { pipeline } = await serveAgent(rig, { system, tools: [look], stages: [shout] });
  rig.sim.next({ text: "Looking.", toolCalls: [call("look")] }, "Found.");
  const tags = { tenant: "acme" };
  const deltas = await collect(rig.client.stream(pipeline, { query: "where?" }, { tags, id: rig.taskQueue }));
  expect(deltas.map(({ text }) => text).join("")).toBe("Looking.\n\nFound.");

  const { content, messages } = await answered(rig.client.get(rig.taskQueue));
  expect(content).toBe("Found.");
  expect(lines(messages)).toEqual([
    "user: where?",
    "assistant: Looking.",
    "tool: acme asked WHERE?",
    "assistant: Found.",
  ]);
  await answered(rig.client.start(pipeline, { query: "and?", messages }, { tags }));
  expect(sent(rig.sim.ledger[2])).toEqual([
    ...["system: You work for acme.", "user: where?", "assistant: Looking.", "call look", "result acme asked WHERE?"],
    ...["assistant: Found.", "user: AND?"],
  ]);

  const rerun = await rig.client.get(rig.taskQueue).rerun();
  expect((await rerun.result()).output.messages).toEqual(messages);
  expect(rig.sim.ledger).toHaveLength(3);
});

test("a session keeps the conversation, with its tool calls and the answers of stages", async ({ rig }) => {
  const stages = [rules([{ name: "ping", match: /^ping$/, answer: "pong" }])];
  const { session } = await serveAgent(rig, { system: "Be brief.", stages, tools: [define("look", () => "Sent.")] });
  expect(await session.messages()).toEqual([]);
  rig.sim.next({ toolCalls: [call("look")] }, "It is on its way.");
  for (const text of ["Where is it?", "ping", "Thanks"]) await answered(session.send(text));

  expect(sent(rig.sim.ledger[2])).toEqual([
    ...["system: Be brief.", "user: Where is it?", "call look", "result Sent.", "assistant: It is on its way."],
    ...["user: ping", "assistant: pong", "user: Thanks"],
  ]);
  const messages = await session.messages();
  expect(messages.map(({ role }) => role[0]).join("")).toBe("uatauaua");
  expect(messages[2]).toMatchObject({ toolCallId: messages[1].toolCalls[0].id, name: "look", content: "Sent." });
  expect((await session.turns()).map(({ status, usage }) => [status, usage.input > 0])).toEqual([
    ["completed", true],
    ["completed", false],
    ["completed", true],
  ]);
});

test("two servers that send at once get one order, and one id gives one turn", async ({ rig }) => {
  const { pipeline, session } = await serveAgent(rig);
  const other = (await rig.connect()).session(pipeline, session.id);
  const ids = ["a", "b", "c", "d"];
  const runs = await Promise.all([session, other].flatMap((each) => ids.map((id) => each.send(id, { id }))));
  const outputs = await Promise.all(runs.map(answered));

  expect(outputs.map(({ content }) => content)).toEqual([...ids, ...ids].map((id) => `Re: ${id}`));
  expect(rig.sim.ledger).toHaveLength(4);
  expect(lines(await other.messages()).slice(0, -1)).toEqual(sent(rig.sim.ledger[3]));
  expect((await session.send("a", { id: "a", ifBusy: "reject" })).id).toBe(runs[0].id);
  await expect(session.send("other", { id: "a" })).rejects.toMatchObject({ code: "id_conflict" });
});

test("a message during a turn is refused, queued or interrupts", async ({ rig }) => {
  const { session } = await serveAgent(rig);
  const held = holdNextAnswer(rig);
  const first = await session.send("one");
  await held.reached();
  await expect(session.send("no", { id: "n", ifBusy: "reject" })).rejects.toMatchObject({ code: "session_busy" });
  const queued = await session.send("two");
  expect(lines(await session.messages())).toEqual(["user: one", "user: two"]);

  expect((await answered(session.send("three", { ifBusy: "interrupt" }))).content).toBe("Re: three");
  for (const run of [first, queued]) await expect(run.result()).rejects.toMatchObject({ code: "cancelled" });
  expect(rig.sim.ledger.map(({ status }) => status)).toEqual(["cancelled", "completed"]);
  expect(sent(rig.sim.ledger[1])).toEqual(["user: one", "assistant: w0 w1 w2 ", "user: two", "user: three"]);
  // A turn that its caller has seen end never makes the session busy.
  for (let turn = 0; turn < 5; turn++) await answered(session.send("no", { id: `n${turn || ""}`, ifBusy: "reject" }));
});

test("a queued turn can be withdrawn, and a stop leaves the queue alone", async ({ rig }) => {
  const { session } = await serveAgent(rig);
  const held = holdNextAnswer(rig);
  await session.send("one");
  await held.reached();
  const [withdrawn, kept] = [await session.send("two"), await session.send("three")];
  await withdrawn.cancel();
  await session.stop();
  await answered(kept);
  expect((await session.turns()).map(({ status }) => status)).toEqual(["stopped", "stopped", "completed"]);
  expect(rig.sim.ledger).toHaveLength(2);
});

test("a stopped or failed turn leaves no call without its result", async ({ rig }) => {
  const running = latch();
  const slow = define("slow", (_, { signal }) => {
    running.release();
    return new Promise((_resolve, reject) => signal.addEventListener("abort", reject));
  });
  const tools = [define("quick", () => "Done."), slow, define("risky", () => "Ran.", { approval: true })];
  const { session } = await serveAgent(rig, { tools, maxAttempts: 1 });
  rig.sim.next({ toolCalls: [call("risky"), call("quick"), call("slow")] });
  const seen = watch((await session.send("one")).events());
  await Promise.all([running, seen.sees("stage:tool-result"), seen.sees("stage:approval-requested")]);
  await session.stop();

  rig.sim.next({ toolCalls: [call("quick")] }, { text: "Half an ans", incomplete: "content_filter" });
  await expect(answered(session.send("two"))).rejects.toThrow();
  await answered(session.send("three"));
  expect(sent(rig.sim.ledger.at(-1))).toEqual([
    ...["user: one", "call risky", "call quick", "call slow", expect.stringMatching(/before this call was run/)],
    ...["result Done.", expect.stringMatching(/may or may not have taken effect/)],
    ...["user: two", "call quick", "result Done.", "user: three"],
  ]);
  expect((await session.turns()).map(({ status }) => status)).toEqual(["stopped", "failed", "completed"]);
});

test("regenerating keeps the tool calls, and asks only for the last answer", async ({ rig }) => {
  let refunds = 0;
  const { session } = await serveAgent(rig, { tools: [define("refund", () => `Refund ${++refunds}.`)] });
  await expect(session.regenerate()).rejects.toMatchObject({ code: "unknown_message" });
  await answered(session.send("Hello", { id: "first" }));
  rig.sim.next({ toolCalls: [call("refund")] }, "Done.", "All done.");
  await answered(session.send("Refund it"));
  const runs = [await session.regenerate({ id: "again" }), await session.regenerate({ id: "again" })];
  await Promise.all(runs.map(answered));

  expect(sent(rig.sim.ledger[3])).toEqual(sent(rig.sim.ledger[2]));
  expect([refunds, rig.sim.ledger.length]).toEqual([1, 4]);
  expect(lines(await session.messages()).slice(2)).toEqual([
    ...["user: Refund it", "assistant: ", "tool: Refund 1.", "assistant: All done."],
  ]);
  await expect(session.regenerate({ messageId: "first" })).rejects.toMatchObject({ code: "not_last" });
});

test("a session refuses other tags, and after a delete its id shares no run or key", async ({ rig }) => {
  const keys = [];
  const tools = [define("pay", (_, { idempotencyKey }) => keys.push(idempotencyKey))];
  const { pipeline, session } = await serveAgent(rig, { tools }, { tags: { tenant: "acme" } });
  rig.sim.next({ toolCalls: [call("pay")] }, "Paid.");
  const before = await session.send("Pay", { id: "m" });
  await before.result();
  const rival = rig.client.session(pipeline, session.id, { tags: { tenant: "rival" } });
  const tries = [
    () => rival.send("Pay", { id: "m" }),
    () => rival.messages(),
    () => rival.stop(),
    () => rival.delete(),
  ];
  for (const attempt of tries) await expect(attempt()).rejects.toMatchObject({ code: "id_conflict" });

  const held = holdNextAnswer(rig);
  await session.send("More");
  await held.reached();
  await session.delete();
  expect(rig.sim.ledger[2].status).toBe("cancelled");
  expect(await session.messages()).toEqual([]);

  rig.sim.next({ toolCalls: [call("pay")] }, "Paid.");
  const after = await rival.send("Pay", { id: "m" });
  await after.result();
  expect(after.id).not.toBe(before.id);
  expect(new Set(keys).size).toBe(2);
  expect(sent(rig.sim.ledger[3])).toEqual(["user: Pay"]);
});

test("any Temporal client can send a message, and a mistake is named", async ({ rig }) => {
  const { session } = await serveAgent(rig);
  const { workflow } = rig.client.temporal;
  const signal = (name, payload) =>
    workflow.signalWithStart("restage:session", {
      workflowId: `restage:session/agent/${session.id}`,
      taskQueue: rig.taskQueue,
      signal: name,
      signalArgs: [payload],
    });
  const handle = await signal("restage:message", { id: "typo", query: "Hello" });
  await expect.poll(() => handle.query("restage:receipt", "typo")).toMatchObject({ error: { code: "invalid_input" } });
  await signal("restage:message", "Hello");
  await signal("restage:message", { id: "second", text: "Again", tags: null });
  await expect.poll(() => handle.query("restage:receipt", "second")).toMatchObject({ state: "ended" });
  const { runId } = await handle.query("restage:receipt", "second");
  expect((await workflow.getHandle(runId).result()).output.content).toBe("Re: Again");

  // What follows a delete begins a new session, however soon it comes.
  await signal("restage:delete", null);
  await signal("restage:message", "Anew");
  await expect.poll(async () => lines(await session.messages())).toEqual(["user: Anew", "assistant: Re: Anew"]);

  await expect(session.send(" ")).rejects.toThrow(/has no text/);
  await expect(session.send({ query: "a", messages: [] })).rejects.toThrow(/takes no "messages"/);
  expect(() => rig.client.session(agent(), "")).toThrow(/1 to 200/);
});

test("a session outlives a kill and a deploy, and a stop keeps what only the provider had shown", async ({ rig }) => {
  const file = new URL("./fixtures/agent.mjs", import.meta.url);
  rig.useSimulatorHere();
  const first = await rig.spawn(file);
  const session = rig.client.session((await import(file.href)).agent, randomUUID());
  const [go, never] = [latch(), latch()];
  rig.sim.next(
    { toolCalls: [call("refund")] },
    { text: "It is refunded now.", holdQueued: go, hold: { afterChunks: 2, until: never } },
    "Bye.",
  );
  const seen = watch((await session.send("Refund it")).events());
  await until(async () => (await rig.historyText((await session.current()).id)).includes(rig.sim.ledger[1]?.id));
  await first.kill();
  go.release();
  await seen.sees("stage:llm-text-delta", 2);

  const [, next] = await Promise.all([session.stop(), session.send("Thanks"), rig.spawn(file, { VERSION: "2" })]);
  await next.result();
  expect(sent(rig.sim.ledger[2])).toEqual([
    ...["system: Version 2.", "user: Refund it", "call refund", "result Refunded.", "assistant: It is", "user: Thanks"],
  ]);
  expect(rig.effects()).toEqual(["refund"]);
  expect(rig.sim.ledger.map(({ status }) => status)).toEqual(["completed", "cancelled", "completed"]);
});

test("a call that a regeneration repeats keeps its key, unless it has been undone", async ({ rig }) => {
  const keys = [];
  const effects = [];
  const pay = define("pay", (_, { idempotencyKey }) => {
    if (keys.push(idempotencyKey) === 1) throw new StageError("The gateway timed out.");
    return "Paid.";
  });
  const book = stage("book", {
    run: (_, { idempotencyKey }) => effects.push(idempotencyKey) && "Booked.",
    undo: () => effects.push("undone"),
  });
  const booking = pipeline("booking", { version: "1", input: input(z.object({})), output: book });
  const { session } = await serveAgent(rig, { tools: [pay, pipelineTool(booking, { description: "" })] });
  const calls = { toolCalls: [call("pay"), call("booking")] };
  rig.sim.next(calls, { httpError: { status: 400 } }, calls, "Done.");
  await expect(answered(session.send("Go"))).rejects.toThrow();
  await answered(session.regenerate());

  expect(sent(rig.sim.ledger[1]).at(-1)).toMatch(/has been undone/);
  expect(keys).toEqual([keys[0], keys[0]]);
  expect([effects.length, effects[1], new Set(effects).size]).toEqual([3, "undone", 3]);
  const billed = rig.sim.ledger.reduce((sum, { usage }) => sum + usage.input, 0);
  expect((await session.turns())[0].usage.input).toBe(billed);
});

test("a message that a stage refused, or never got to see, is not sent to the model later", async ({ rig }) => {
  const screen = ({ query }) => {
    if (query === "throws") throw new Error("No.");
    return query === "refused" ? { answer: "No." } : query === "known" ? { answer: "Yes.", remember: true } : undefined;
  };
  const { session } = await serveAgent(rig, { stages: [chatStage("screen", screen, { local: true })] });
  for (const text of ["refused", "throws", "known"]) await answered(session.send(text)).catch(() => {});
  const held = holdNextAnswer(rig);
  await session.send("one");
  await held.reached();
  await session.send("unseen");
  await answered(session.send("two", { ifBusy: "interrupt" }));
  expect(sent(rig.sim.ledger[1])).toEqual([
    "user: known",
    "assistant: Yes.",
    "user: one",
    "assistant: w0 w1 w2 ",
    "user: two",
  ]);
  expect((await session.turns()).map(({ withheld }) => withheld === true)).toEqual([
    true,
    true,
    false,
    false,
    true,
    false,
  ]);
});

test("a stage copies no tool result, so a session with images goes on", async ({ rig }) => {
  const image = () => toolContent({ data: new Uint8Array(800_000), mediaType: "image/png" });
  const { session } = await serveAgent(rig, { system: "Be brief.", tools: [define("draw", image)] });
  rig.sim.next({ toolCalls: [call("draw")] });
  await answered(session.send("Draw"));
  expect((await answered(session.send("Thanks"))).content).toBe("Re: Thanks");
});

test("a cancel of the workflow only stops the turn, and an overtaken regeneration is cancelled", async ({ rig }) => {
  const { session } = await serveAgent(rig);
  const held = holdNextAnswer(rig);
  const first = await session.send("one");
  await held.reached();
  await rig.client.temporal.workflow.getHandle(`restage:session/agent/${session.id}`).cancel();
  await expect(first.result()).rejects.toMatchObject({ code: "cancelled" });

  const runs = await Promise.all([1, 2, 3, 4].map(() => session.regenerate()));
  const endings = await Promise.all(
    runs.map((run) =>
      answered(run).then(
        () => "completed",
        ({ code }) => code,
      ),
    ),
  );
  expect(endings.filter((ending) => ending !== "cancelled" && ending !== "completed")).toEqual([]);
  expect(lines(await session.messages())).toEqual(["user: one", "assistant: Re: one"]);
});
