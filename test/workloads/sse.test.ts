import { inflateRawSync } from "node:zlib";
import { approvalStage, input, llmStage, mapStage, openai, pipeline, pipelineStage, stage } from "restage";
import { chatPipeline } from "restage/chat";
import { publicEvent, sseResponse } from "restage/client";
import { expect, vi } from "vitest";
import { z } from "zod";
import { test } from "../support/rig.js";
import { collect, deltas, latch, numbered, ofKind, until, watch } from "../support/watch.js";

const any = input(z.any());
const model = openai("m");
const define = (id, output) => pipeline(id, { version: "1", input: any, output });
const ask = (id, options = {}) => llmStage(id, { model, prompt: id, retry: { initialInterval: 1 }, ...options });

const frames = (text) =>
  [...text.matchAll(/^id: (.*)\ndata: (.*)$/gm)].map(([, id, data]) => ({ id, event: JSON.parse(data) }));
const sent = async (run, options = {}) => frames(await (await sseResponse(run, options)).text());

/** The text that a page would hold for each stage. */
function textByStage(all) {
  const texts = {};
  for (const { event } of all) if (event.delta) texts[event.stageId] = (texts[event.stageId] ?? "") + event.delta;
  return texts;
}

/** Each stage answers with its own name, in two chunks. The handle that it returns has no pipeline value. */
async function start(rig, output) {
  rig.sim.reply(({ user }) => ({ chunks: [user, " text"] }));
  await rig.serve([define("p", output)]);
  return rig.client.get((await rig.client.start("p", null, { live: true })).id);
}

/** The requests for history that the rig's client makes from now on, and how many of them have no answer yet. */
function spyOnHistory(rig) {
  const spy = vi.spyOn(rig.client.temporal.workflowService, "getWorkflowExecutionHistory");
  return {
    made: () => spy.mock.calls.length,
    open: () => spy.mock.settledResults.filter(({ type }) => type === "incomplete").length,
  };
}

test("a browser gets neither an internal score, nor a rejected answer, nor a draft that is denied", async ({ rig }) => {
  const score = ask("score");
  const draft = ask("draft", { needs: { score } });
  const signOff = approvalStage("sign-off", { needs: { draft }, question: "PRIVATE?", answer: z.boolean() });
  const reply = ask("reply", { needs: { signOff }, check: (text) => !text.includes("PRIVATE") });
  rig.sim.next(
    { text: "PRIVATE 3" },
    { text: "PRIVATE draft" },
    { text: "PRIVATE no" },
    { chunks: ["We ", "decline"] },
  );
  const run = await start(rig, reply);
  const live = sent(run);
  await until(async () => (await run.status()).waiting.length > 0);
  await run.answer("sign-off", false);

  const all = await live;
  expect(JSON.stringify(all)).not.toContain("PRIVATE");
  expect(all.filter(({ event }) => event.delta).map(({ event }) => event)).toEqual([
    { kind: "stage:llm-text-delta", at: expect.any(Number), stageId: "reply", attempt: 2, delta: "We decline" },
  ]);
  for (const [index, { id }] of all.entries()) {
    expect(await sent(run, { lastEventId: id })).toEqual(all.slice(index + 1));
  }
  expect(await sent(run, { select: (event) => publicEvent(event) })).toEqual(all);
  const events = await collect(run.events());
  expect(events.map(publicEvent).filter(Boolean)).toEqual(all.map(({ event }) => event));
  expect(JSON.stringify(structuredClone(events).map(publicEvent))).not.toContain("PRIVATE");
});

test("the output is followed into records, children and maps, and other stages can be named", async ({ rig }) => {
  const child = define("child", ask("say", { needs: { notes: ask("notes") } }));
  const aside = pipelineStage("aside", { pipeline: child, input: () => null });
  const each = mapStage("each", { needs: { aside }, pipeline: child, items: () => [1, 2] });
  const draft = ask("draft", { check: () => true });
  const run = await start(rig, { each, title: ask("title", { needs: { draft } }) });
  const output = { "each[0]/say": "say text", "each[1]/say": "say text", title: "title text" };
  const all = await sent(run);
  expect(textByStage(all)).toEqual(output);
  for (const [index, { id }] of all.entries()) {
    expect(textByStage([...all.slice(0, index + 1), ...(await sent(run, { lastEventId: id }))])).toEqual(output);
  }

  const named = async (...stages) => textByStage(await sent(run, { stages, select: (event) => publicEvent(event) }));
  expect(await named("draft", "aside")).toEqual({ ...output, draft: "draft text", "aside/say": "say text" });
  expect(await named("each[1]/notes", "notes")).toEqual({ ...output, "each[1]/notes": "notes text" });
  expect(await named("each/notes")).toEqual({
    ...output,
    "each[0]/notes": "notes text",
    "each[1]/notes": "notes text",
  });
});

test("a browser gets a chat's answer as it is written", async ({ rig }) => {
  rig.sim.next({ chunks: ["Hello ", "there"] });
  await rig.serve([chatPipeline("chat", { version: "1", model })]);
  const all = await sent(await rig.client.start("chat", { query: "Hi" }));
  expect(all.flatMap(({ event }) => event.delta ?? [])).toEqual(["Hello ", "there"]);
});

test("a rerun that reuses the output's answer still sends its text, as JSON where it has a schema", async ({ rig }) => {
  rig.sim.next({ text: "PRIVATE" }, { json: { team: "billing" } });
  const output = z.object({ team: z.string() });
  const run = await start(rig, ask("route", { needs: { score: ask("score") }, output }));
  await run.result();
  expect(textByStage(await sent(await run.rerun()))).toEqual({ route: '{"team":"billing"}' });
  expect(rig.sim.ledger).toHaveLength(2);
});

test("the ids of the events do not tell how long a private text is", async ({ rig }) => {
  const score = ask("score", { check: (text) => text.length < 100 });
  rig.sim.next({ chunks: ["x".repeat(4321)] });
  const all = await sent(await start(rig, ask("reply", { needs: { score } })));
  expect(all.map(({ event }) => event.kind)).toContain("stage:retry");
  expect(all.map(({ id }) => inflateRawSync(Buffer.from(id, "base64url"))).join()).not.toContain(",4321]");
});

test("client.stream yields neither another stage's text nor an answer that is rejected", async ({ rig }) => {
  const score = ask("score");
  const content = ask("content", { needs: { score }, check: (text) => !text.includes("PRIVATE") });
  const modelUsed = stage("model", { run: () => "m" });
  const usage = stage("usage", { run: () => ({ input: 0, output: 0 }) });
  await rig.serve([define("p", { content, modelUsed, usage, score })]);
  rig.sim.next({ text: "PRIVATE 3" }, { text: "PRIVATE no" }, { text: "Yes" });
  expect((await collect(rig.client.stream("p", null))).map(({ text }) => text)).toEqual(["Yes"]);
});

test("a browser that leaves before the body is read stops the reading", async ({ rig }) => {
  const run = await start(rig, approvalStage("sign-off", { question: "Go?", answer: z.boolean() }));
  await until(async () => (await run.status()).waiting.length > 0);
  const history = spyOnHistory(rig);
  const browser = new AbortController();
  const request = new Request("http://127.0.0.1/", { signal: browser.signal });
  const select = (event) => (event.kind === "pipeline:start" ? event : undefined);
  const response = await sseResponse(run, { request, select });
  await until(() => history.made() > 1 && history.open() === 1);
  browser.abort();
  await expect.poll(history.open, { timeout: 5_000 }).toBe(0);
  expect(frames(await response.text())).toHaveLength(1);

  const made = history.made();
  expect((await sseResponse(run, { request })).status).toBe(499);
  expect(history.made()).toBe(made);
});

test("a reader that pauses is waited for, and misses nothing of a map's children", async ({ rig }) => {
  const child = define("child", stage("do", { local: true, run: () => 1 }));
  const run = await start(rig, mapStage("each", { pipeline: child, items: () => numbered(40) }));
  await run.result();
  const history = spyOnHistory(rig);
  const events = run.events()[Symbol.asyncIterator]();
  const first = [(await events.next()).value, (await events.next()).value];
  // In the time that another client takes to read it all, a reader that did not wait would have done the same.
  const all = await collect((await rig.connect()).get(run.id).events());
  await until(() => history.open() === 0);
  expect(history.made()).toBeLessThan(20);
  expect([...first, ...(await collect(events))]).toHaveLength(all.length);
});

test("a reader that pauses stops the reading of history and of the provider, which both go on later", async ({
  rig,
}) => {
  const [chunks, begin, rest] = [numbered(3_000), latch(), latch()];
  rig.sim.next({ chunks, holdQueued: begin, hold: { afterChunks: 2_900, until: rest } });
  await rig.serve([define("p", ask("say"))]);
  const watched = openai("m");
  const watchProvider = vi.spyOn(watched.background, "watch");
  const { id } = await rig.client.start("p", null);
  const history = spyOnHistory(rig);
  const events = rig.client.get(id, define("p", ask("say", { model: watched }))).events();
  const resume = latch();
  const reader = watch(
    (async function* () {
      for await (const event of events) {
        yield event;
        if (event.kind === "stage:llm-text-delta") await resume;
      }
    })(),
  );
  await until(() => watchProvider.mock.calls.length > 0);
  begin.release();
  await expect.poll(() => watchProvider.mock.calls[0][1].signal.aborted, { timeout: 15_000 }).toBe(true);
  expect(history.open()).toBeLessThanOrEqual(1);

  // The run is not live, so until the answer ends this text can come only from the provider.
  resume.release();
  await reader.sees("stage:llm-text-delta", 2_900);
  rest.release();
  expect(deltas(await reader.done)).toEqual(chunks);
  expect(ofKind(reader.events, "pipeline:end")).toHaveLength(1);
});

test("a terminated run's events end, and show how far each of its many children had come", async ({ rig }) => {
  const child = define("child", approvalStage("sign-off", { question: "Go?", answer: z.boolean() }));
  const run = await start(rig, mapStage("each", { pipeline: child, items: () => numbered(15), concurrency: 15 }));
  await until(async () => (await run.status()).waiting.length === 15);
  await rig.client.temporal.workflow.getHandle(run.id).terminate();
  const events = await collect(run.events());
  expect([ofKind(events, "stage:approval-requested").length, ofKind(events, "stage:end").length]).toEqual([15, 16]);
});

test("a plan that does not say whether a stage is checked, or which is a chat's answer, is read safely", async ({
  rig,
}) => {
  const chat = chatPipeline("chat", { version: "1", model });
  const stages = chat.plan.stages.map((stage) => ({ ...stage, checked: undefined }));
  await rig.serve([{ ...chat, plan: { ...chat.plan, stages, answerStage: undefined } }]);
  rig.sim.next({ chunks: ["Hello ", "there"] });
  const all = await sent(await rig.client.start("chat", { query: "Hi" }));
  expect(all.flatMap(({ event }) => event.delta ?? [])).toEqual(["Hello there"]);
});

test("each delivery carries the state of the history that it came from", async ({ rig }) => {
  const run = await start(rig, pipelineStage("sub", { pipeline: define("child", ask("say")), input: () => null }));
  const deliveries = await collect(run.events().deliveries());
  const sources = new Set(deliveries.map(({ prefix, state }) => `${prefix}${state?.plan.pipeline}`));
  expect([...sources]).toEqual(["p", "sub/child"]);
});
