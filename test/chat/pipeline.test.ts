import { type Model, openai, StageError, tool } from "restage";
import {
  alignCache,
  byComplexity,
  cachedTools,
  chatPipeline,
  chatStage,
  compress,
  dedupe,
  historyBudget,
  retrieve,
  rules,
} from "restage/chat";
import { describe, expect, vi } from "vitest";
import { z } from "zod";
import { test } from "../support/rig.js";
import { collect, ofKind } from "../support/watch.js";
import { conversation, count } from "./turns.js";

const [small, large] = [openai("gpt-5.4-mini"), openai("gpt-5.4")];
const chat = (options = {}) => chatPipeline("chat", { version: "1", model: large, ...options });
const fails = (message: string) => () => {
  throw new Error(message, { cause: new RangeError("the root of it") });
};

async function turn(rig, options, input = {}) {
  const pipeline = chat(options);
  const worker = await rig.serve([pipeline]);
  const run = await rig.client.start(pipeline, { query: "Hello", ...input });
  const events = await collect(run.events());
  await worker.stop();
  return { run, events, output: async () => (await run.result()).output };
}

describe("stages", () => {
  test("run in order, and the model gets what they made", async ({ rig }) => {
    rig.sim.next({ text: "Hi there" });
    const stages = [
      chatStage("first", (request) => ({ ...request, query: `${request.query} 1`, metadata: { first: true } })),
      chatStage("second", (request) => {
        request.query += " 2";
      }),
    ];
    const messages = [{ role: "user", content: "Hello" }];
    const { output } = await turn(rig, { stages, maxOutputTokens: 50, cacheKey: () => "c1" }, { messages });
    expect(await output()).toEqual({
      content: "Hi there",
      messages: [...messages, { role: "assistant", content: "Hi there" }],
      modelUsed: "gpt-5.4",
      shortCircuited: false,
      usage: expect.objectContaining({ input: 3, output: 2 }),
      metadata: { first: true },
    });
    expect(rig.sim.ledger.map(({ request }) => request.body)).toMatchObject([
      { input: [{ role: "user", content: "Hello 1 2" }], max_output_tokens: 50, prompt_cache_key: "c1" },
    ]);
  });

  test.for(["Done", ""])(
    "one that answers %j ends the turn: no later stage, router or model",
    async (answer, { rig }) => {
      const later = vi.fn();
      const stages = [chatStage("answers", () => ({ answer })), chatStage("later", later)];
      const { output, events } = await turn(rig, { stages, router: { models: [], route: later } });
      expect(await output()).toMatchObject({ content: answer, shortCircuited: true, usage: { input: 0, output: 0 } });
      expect(events.at(-1)).toMatchObject({ status: "completed", output: "present" });
      expect(later).not.toHaveBeenCalled();
      expect(rig.sim.requests).toEqual([]);
    },
  );

  test.for([
    ["audit", "audit", false],
    ["audit", "audit", true],
    ["", "unnamed_stage", false],
  ])("an error in %j stops the run, naming %s and the cause (local: %s)", async ([name, stage, local], { rig }) => {
    const run = vi.fn(fails("not allowed"));
    const { output } = await turn(rig, { stages: [chatStage(name, run, { local })] });
    const error = await output().catch((thrown) => thrown);
    expect(error).toBeInstanceOf(StageError);
    expect(error).toMatchObject({ stage, message: expect.stringContaining("not allowed") });
    expect(error.cause).toMatchObject({ message: "not allowed", cause: { message: "the root of it" } });
    expect(run).toHaveBeenCalledOnce();
    expect(rig.sim.requests).toEqual([]);
  });

  test("one with a retry policy is tried again", async ({ rig }) => {
    const run = vi.fn().mockImplementationOnce(fails("blip")).mockReturnValue({ answer: "Recovered" });
    const { output } = await turn(rig, { stages: [chatStage("flaky", run, { retry: { initialInterval: 1 } })] });
    expect((await output()).content).toBe("Recovered");
  });

  test("one that fails open does so when it overruns its timeout", async ({ rig }) => {
    const stuck = chatStage("stuck", () => new Promise(() => {}), { failOpen: true, startToCloseTimeout: "3s" });
    const { output, events } = await turn(rig, { stages: [stuck] });
    expect((await output()).modelUsed).toBe("gpt-5.4");
    expect(ofKind(events, "stage:warning")).toMatchObject([{ stageId: "stuck", code: "failed_open" }]);
  });

  test("built-in ones fail open, and say so in an event", async ({ rig }) => {
    const stages = [
      rules([{ name: "bad", answer: fails("rule") }]),
      cachedTools({ tools: [], ttlMs: 0 }),
      retrieve({ store: { search: fails("store") } }),
      historyBudget({ count: fails("count") }),
    ];
    const { output, events } = await turn(rig, { stages }, { needsRetrieval: true, toolCalls: [{ name: "gone" }] });
    expect((await output()).modelUsed).toBe("gpt-5.4");
    expect(ofKind(events, "stage:warning")).toMatchObject(
      stages.map(({ name }) => ({ stageId: name, code: "failed_open" })),
    );
  });

  test("more of them add no copies of the conversation to history", async ({ rig }) => {
    const messages = [...conversation(50, 800), { role: "system", content: "Rules", static: true }];
    const copies = async (stages) => {
      const { run } = await turn(rig, { stages }, { messages, query: "Hello" });
      const payloads = (await rig.history(run.id)).map((event) =>
        Buffer.from(event.constructor.encode(event).finish()),
      );
      return Buffer.concat(payloads).toString().split("Answer 49:").length - 1;
    };
    const own = [1, 2, 3, 4].map(() => chatStage("own", (request) => ({ messages: request.messages.slice(2) })));
    const bare = await copies([]);
    expect(await copies([...own, rules([]), dedupe(), compress(), historyBudget(), alignCache()])).toBe(bare);
    expect(bare).toBeGreaterThan(0);
    expect(bare).toBeLessThanOrEqual(3);
  });

  test("alignCache anywhere but last, or a stage that was not called, is refused", () => {
    expect(() => chat({ stages: [alignCache(), dedupe()] })).toThrow(/alignCache must be the last/);
    expect(() => chat({ stages: [dedupe] })).toThrow(/stages\[0\]/);
  });
});

describe("the router", () => {
  test("has the pipeline's model as the fallback of its pick", async ({ rig }) => {
    rig.sim.next({ httpError: { status: 429, code: "insufficient_quota" } });
    const { output } = await turn(rig, { router: { models: [small], route: () => ({ model: small }) } });
    expect(await output()).toMatchObject({ modelUsed: "gpt-5.4", metadata: { "router.model": "gpt-5.4-mini" } });
  });

  test.for([
    ["picks", () => ({ model: small, reason: "easy" }), "gpt-5.4-mini", { "router.reason": "easy" }],
    ["picks nothing", () => undefined, "gpt-5.4", {}],
    ["throws", fails("no idea"), "gpt-5.4", { "router.error": "no idea" }],
    ["strays", () => ({ model: openai("gpt-4o") }), "gpt-5.4", { "router.error": expect.stringContaining("gpt-4o") }],
  ])("that %s", async ([, decide, modelUsed, metadata], { rig }) => {
    const route = vi.fn(decide);
    const stages = [chatStage("rewrite", () => ({ query: "Final" }))];
    const { output } = await turn(rig, { stages, router: { models: [small], route } });
    expect(await output()).toMatchObject({ modelUsed, metadata });
    expect(route.mock.calls).toMatchObject([[{ query: "Final" }, {}]]);
    expect(rig.sim.ledger.map(({ model }) => model)).toEqual([modelUsed]);
  });
});

test("a tool's result reaches the model, and counts toward the budget and the route", async ({ rig }) => {
  const report = "The figure is 42. ".repeat(100);
  const lookup = tool("lookup", { description: "", input: z.object({}), run: () => report });
  const options = {
    stages: [cachedTools({ tools: [lookup], ttlMs: 1000 }), historyBudget({ tokens: 700, count })],
    router: byComplexity({ tiers: [{ model: small, upTo: 450 }, { model: large }], count }),
  };
  const messages = conversation(4, 200);
  expect(await (await turn(rig, options, { messages })).output()).toMatchObject({
    modelUsed: "gpt-5.4-mini",
    metadata: { "historyBudget.dropped": 0 },
  });
  const withTool = await (await turn(rig, options, { messages, toolCalls: [{ name: "lookup" }] })).output();
  expect(withTool.modelUsed).toBe("gpt-5.4");
  expect(withTool.metadata["historyBudget.dropped"]).toBeGreaterThan(0);
  expect(withTool.usage.input).toBeLessThanOrEqual(700);
  expect(JSON.stringify(rig.sim.ledger[1].request.body)).toContain(report);
});

test("breakpoints reach a model that takes them, all before the chunks, and no other", async ({ rig }) => {
  const messages = [...conversation(2), { role: "system", content: "Rules", static: true }];
  for (const model of [openai("gpt-5.6"), large]) {
    await turn(rig, { model, stages: [alignCache()] }, { messages, retrievedChunks: [{ content: "A chunk" }] });
  }
  const marks = ({ request }) => request.body.input.map(({ content }) => Boolean(content[0].prompt_cache_breakpoint));
  expect(rig.sim.ledger.map(marks)).toEqual([[true, true, false, true, false, false, false], Array(7).fill(false)]);
});

test("a model with no name is unnamed_client, and a fallback is named when it answers", async ({ rig }) => {
  const model: Model = { respond: async () => ({ output: "Mine" }) };
  expect(await (await turn(rig, { model })).output()).toMatchObject({ content: "Mine", modelUsed: "unnamed_client" });
  rig.sim.next({ httpError: { status: 429, code: "insufficient_quota" } });
  expect((await (await turn(rig, { model: [large, small] })).output()).modelUsed).toBe("gpt-5.4-mini");
});

test("a model's failure fails the run with its own code", async ({ rig }) => {
  rig.sim.next({ text: "Half an", incomplete: "max_output_tokens" });
  const { output } = await turn(rig, {});
  await expect(output()).rejects.toMatchObject({ stage: "chat:model", code: "truncated", text: "Half an" });
});

test.for([
  [{ messages: [{ role: "robot", content: "" }] }, /messages\[0\]\.role/],
  [{ query: "" }, /query/],
  [{ history: [] }, /history/],
])("bad input %j fails before any paid call", async ([input, message], { rig }) => {
  await expect(turn(rig, {}, input).then(({ output }) => output())).rejects.toThrow(message);
  expect(rig.sim.requests).toEqual([]);
});
