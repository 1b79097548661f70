import { input, llmStage, openai, pipeline, pipelineStage, tool } from "restage";
import { expect } from "vitest";
import { z } from "zod";
import { test } from "../support/rig.js";
import { collect, deltas, latch, numbered, until, watch } from "../support/watch.js";

const nothing = input(z.object({}));
const ask = (options = {}, id = "ask") => llmStage(id, { model: openai("gpt-5.4"), prompt: id, ...options });
const define = (output, id = "p") => pipeline(id, { version: "7", input: nothing, output });
const kinds = (events) => events.map(({ kind }) => kind.replace("stage:llm-", "").replace("stage:", ""));

test("the nine kinds come in order, with exactly their fields", async ({ rig }) => {
  rig.sim.next({ chunks: ["oops"] }, { chunks: ['{"n"', ":1}"] });
  await rig.serve([define(ask({ system: "Be brief.", output: z.object({ n: z.number() }) }))]);
  const events = await collect((await rig.client.start("p", {})).events());

  const at = expect.toSatisfy((time) => Math.abs(time - Date.now()) < 600_000);
  const of = (attempt) => ({ at, stageId: "ask", attempt });
  const [first, second] = rig.sim.ledger;
  const prompts = ({ request }) => ({ system: "Be brief.", user: request.user });
  const usage = ({ usage: { input, output } }) => expect.objectContaining({ input, output });
  const call = (entry) => ({
    kind: "stage:llm-call",
    prompts: prompts(entry),
    rawResponseId: entry.id,
    tokenUsage: usage(entry),
  });
  expect(events).toStrictEqual([
    { kind: "pipeline:start", at, pipelineId: "p", pipelineVersion: "7" },
    { kind: "stage:start", at, stageId: "ask" },
    { kind: "stage:llm-request", ...of(1), prompts: prompts(first) },
    { kind: "stage:llm-response-created", ...of(1), responseId: first.id },
    { kind: "stage:llm-text-delta", ...of(1), delta: "oops" },
    { ...call(first), ...of(1), output: "oops", validationError: expect.any(String) },
    { kind: "stage:retry", ...of(1), reason: "schema_validation" },
    { kind: "stage:llm-request", ...of(2), prompts: prompts(second) },
    { kind: "stage:llm-response-created", ...of(2), responseId: second.id },
    { kind: "stage:llm-text-delta", ...of(2), delta: '{"n"' },
    { kind: "stage:llm-text-delta", ...of(2), delta: ":1}" },
    { ...call(second), ...of(2), output: { n: 1 } },
    { kind: "stage:end", at, stageId: "ask", status: "completed", tokenUsage: expect.any(Object) },
    { kind: "pipeline:end", at, status: "completed", output: "present" },
  ]);
});

test("each mode's events keep their timing", async ({ rig }) => {
  const expected = {
    "background-stream": ["request", "response-created", "text-delta", "call"],
    stream: ["request", "response-created", "text-delta", "call"],
    poll: ["request", "response-created", "call"],
    sync: ["request", "response-created", "call"],
  };
  rig.sim.reply({ chunks: ["Hi."] });
  await rig.serve(Object.keys(expected).map((mode) => define(ask({ model: openai("m", { mode }) }), mode)));
  for (const [mode, order] of Object.entries(expected)) {
    expect(kinds(await collect((await rig.client.start(mode, {})).events())).slice(2, -2), mode).toEqual(order);
  }
});

for (const live of [true, false]) {
  test(`early, late and after-the-end watchers on both lanes get every chunk once (live: ${live})`, async ({ rig }) => {
    const [chunks, rest] = [numbered(60, "é🐝"), latch()];
    rig.sim.reply({ chunks, chunkDelayMs: 5, hold: { afterChunks: 30, until: rest } });
    const p = define(ask());
    const worker = await rig.serve([p]);
    const { id } = await rig.client.start(p, {}, { live });
    const both = () => [watch(rig.client.get(id).events()), watch(rig.client.get(id, p).events())];
    const early = both();
    await early[1].sees("stage:llm-text-delta", 30);
    if (live) await early[0].sees("stage:llm-text-delta", 30);
    else expect(deltas(early[0].events)).toEqual([]);
    const late = both();
    await late[1].sees("stage:llm-text-delta", 30);
    rest.release();
    await rig.client.get(id).result();
    await worker.stop();

    for (const watcher of [...early, ...late, ...both()]) expect(deltas(await watcher.done)).toEqual(chunks);
  });
}

test("history carries on when the provider lane fails", async ({ rig }) => {
  rig.sim.reply({ chunks: numbered(20), chunkDelayMs: 10 });
  rig.sim.faults = { restream: "silent" };
  const p = define(ask());
  await rig.serve([p]);
  expect(deltas(await collect((await rig.client.start(p, {}, { live: true })).events()))).toEqual(numbered(20));
});

test("a run that is not live has at most 16 events, whatever its answer and however many watch", async ({ rig }) => {
  const go = latch();
  await rig.serve([define(ask())]);
  await (await rig.client.start("p", {})).result();
  rig.sim.reply({ chunks: numbered(3_000), holdQueued: go });
  const run = await rig.client.start("p", {});
  // An id that takes over a second has a signal of its own, and these watchers share the worker's event loop.
  await watch(run.events()).sees("stage:llm-response-created");
  const watchers = Array.from({ length: 100 }, () => watch(run.events()));
  await Promise.all(watchers.map((watcher) => watcher.sees("stage:llm-response-created")));
  go.release();

  for (const { done } of watchers) expect(deltas(await done)).toHaveLength(3_000);
  // A workflow task that timed out on a busy machine adds events that are not the run's own.
  const history = await rig.history(run.id);
  const timeouts = history.filter((event) => event.workflowTaskTimedOutEventAttributes).length;
  expect(history.length - 3 * timeouts).toBeLessThanOrEqual(16);
});

test("reconnecting at every cursor gives the events of an unbroken read", async ({ rig }) => {
  const lookup = tool("lookup", { description: "Looks up.", input: z.object({}), run: () => "found" });
  rig.sim.reply(({ user, round }) =>
    user === "agent" && round === 1
      ? { chunks: ["Let me ", "look. "], toolCalls: [{ name: "lookup", arguments: {} }] }
      : { chunks: numbered(6, user), chunkDelayMs: 30 },
  );
  const sub = pipelineStage("sub", { pipeline: define(ask({}, "inner"), "child"), input: () => ({}) });
  const p = define({ plain: ask({}, "plain"), agent: ask({ tools: [lookup] }, "agent"), sub });
  await rig.serve([p]);
  const run = await rig.client.start(p, {}, { live: true });

  async function oneAtATime() {
    const events = [];
    for (let after: string | undefined; events.at(-1)?.kind !== "pipeline:end";) {
      const stream = run.events({ after });
      for await (const event of stream) {
        events.push(event);
        break;
      }
      after = stream.cursor;
    }
    return events;
  }
  const byStage = (events) => {
    const stages = {};
    for (const { at: _, ...event } of events) stages[event.stageId] = [...(stages[event.stageId] ?? []), event];
    return stages;
  };
  const [unbroken, whileRunning] = await Promise.all([collect(run.events()), oneAtATime()]);
  expect(Object.keys(byStage(unbroken)).sort()).toEqual(["agent", "plain", "sub", "sub/inner", "undefined"]);
  expect(byStage(whileRunning)).toEqual(byStage(unbroken));
  expect(byStage(await oneAtATime())).toEqual(byStage(unbroken));
  expect(() => run.events({ after: "nonsense" })).toThrow(/not a cursor/);
});

test("a terminated run's events end, and its response is cancelled", async ({ rig }) => {
  rig.sim.reply({ holdQueued: latch() });
  await rig.serve([define(ask({ needs: { first: ask({}, "first") } }))]);
  const run = await rig.client.start("p", {});
  const watcher = watch(run.events());
  await watcher.sees("stage:llm-response-created");
  await rig.client.temporal.workflow.getHandle(run.id).terminate();

  expect((await watcher.done).slice(-4)).toMatchObject([
    { kind: "stage:end", stageId: "first", status: "failed", tokenUsage: { unknown: true } },
    { kind: "stage:start", stageId: "ask" },
    { kind: "stage:end", stageId: "ask", status: "skipped" },
    { kind: "pipeline:end", status: "failed", output: "null" },
  ]);
  await expect(run.result()).rejects.toMatchObject({ code: "terminated" });
  await until(() => rig.sim.ledger[0].status === "cancelled");
});
