import { chatCompletions, input, llmStage, ModelError, openai, pipeline, pipelineStage, stage } from "restage";
import { startSimulator } from "restage/testing";
import { describe } from "vitest";
import { z } from "zod";
import { rowRunId } from "../../src/batch/versions.js";
import { test as withRig } from "../support/rig.js";
import { collect, latch, numbered, ofKind, until } from "../support/watch.js";

/** One call of this size uses up the limit of `provider`, and the next must wait a minute. A small one waits 2 s. */
const ALL = { maxOutputTokens: 60_000 };

const test = withRig.extend({
  // biome-ignore lint/correctness/noEmptyPattern: Vitest reads a fixture's dependencies from this pattern
  provider: async ({}, use) => {
    await using sim = await startSimulator({ rateLimit: { tokensPerMinute: ALL.maxOutputTokens } });
    const at = { baseURL: sim.url, apiKey: "sk-test" };
    const ask = (id, options = {}) => llmStage(id, { model: openai("gpt-5.4", at), prompt: id, ...options });
    const posts = () => sim.requests.filter(({ kind }) => kind === "create" || kind === "chat");
    await use({ sim, at, ask, statuses: () => posts().map(({ status }) => status) });
  },
});

const nothing = input(z.null());
const define = (output) => pipeline(output.id, { version: "1", input: nothing, output });
const warnings = async (run) => ofKind(await collect(run.events({ follow: false })), "stage:warning");

async function inLine(run) {
  for await (const event of run.events()) if (event.code === "waiting_for_rate_limit") return run;
  throw new Error(`Run ${run.id} never waited in line.`);
}

/** Serves one pipeline for each stage, and uses up the limit. */
async function atLimit(rig, { ask }, stages, options = {}) {
  const worker = await rig.serve([ask("all", ALL), ...stages].map(define), options);
  await (await rig.client.start("all", null)).result();
  return worker;
}

describe.concurrent("at a rate limit", () => {
  test.for([
    ["Responses", (at) => openai("gpt-5.4", at)],
    ["Responses without a stream", (at) => openai("gpt-5.4", { ...at, mode: "sync" })],
    ["Chat Completions", (at) => chatCompletions("gpt-5.4", at)],
  ])(
    "the headers of %s hold a call back, and its timeouts do not run meanwhile",
    async ([, make], { rig, provider, expect }) => {
      const model = make(provider.at);
      const timeouts = { scheduleToCloseTimeout: "4s", startToCloseTimeout: "4s" };
      const first = provider.ask("first", { model, ...ALL });
      await rig.serve([
        define(provider.ask("second", { needs: { first }, model, maxOutputTokens: 2_000, ...timeouts })),
      ]);
      const run = await rig.client.start("second", null);

      expect((await run.result()).stages.second.attempts).toBe(1);
      expect(provider.statuses()).toEqual([200, 200]);
    },
  );

  test("a run goes ahead of a batch's rows, also when they outnumber the worker's slots", async ({
    rig,
    provider,
    expect,
  }) => {
    const row = pipelineStage("row", { pipeline: define(provider.ask("large", ALL)), input: () => null });
    await atLimit(rig, provider, [row, provider.ask("small")], { maxConcurrentActivityTaskExecutions: 4 });
    const start = (copy) =>
      rig.client.start("row", null, { id: rowRunId("0123456789ab", { digest: rig.taskQueue, copy }, 0) });
    const rows = await Promise.all([1, 2, 3, 4, 5].map(async (copy) => inLine(await start(copy))));
    await (await rig.client.start("small", null)).result();

    expect(provider.sim.ledger.map(({ request }) => request.user)).toEqual(["all", "small"]);
    await Promise.all(rows.map((run) => run.cancel()));
  });

  test("a cancel, a failure elsewhere in the run and a shutdown all leave the line", async ({
    rig,
    provider,
    expect,
  }) => {
    const fail = latch();
    const broken = stage("broken", { run: () => fail.then(() => null.cold), retry: { maximumAttempts: 1 } });
    const large = provider.ask("large", ALL);
    const worker = await atLimit(rig, provider, [large, stage("both", { needs: { large, broken }, run: () => 1 })]);
    const [cancelled, halted] = await Promise.all(
      ["large", "both", "large"].map(async (id) => inLine(await rig.client.start(id, null))),
    );
    fail.release();
    await expect(halted.result()).rejects.toMatchObject({ stage: "broken" });
    await cancelled.cancel();
    await expect(cancelled.result()).rejects.toMatchObject({ code: "cancelled" });
    await worker.stop();

    expect(provider.statuses()).toEqual([200]);
    expect(Date.now() - provider.sim.requests[0].at).toBeLessThan(55_000);
  });

  test("a resume, another model and a request that can never fit do not wait", async ({ rig, provider, expect }) => {
    const { sim, at, ask } = provider;
    const rest = latch();
    sim.next({ chunks: numbered(4), hold: { afterChunks: 2, until: rest } });
    const stages = [
      ask("all", { model: openai("gpt-5.4", { ...at, outageMs: 100 }), ...ALL }),
      ask("large", ALL),
      ask("other", { model: openai("gpt-5.4-mini", at), ...ALL }),
      ask("huge", { maxOutputTokens: 60_001 }),
    ];
    await rig.serve(stages.map(define));
    const resumed = await rig.client.start("all", null);
    await until(async () => (await resumed.status()).stages.all?.responseId);
    const waiting = await inLine(await rig.client.start("large", null));

    await (await rig.client.start("other", null)).result();
    await expect((await rig.client.start("huge", null)).result()).rejects.toThrow(/context_length.*Limit 60000/);
    sim.faults = { httpError: () => ({ status: 500 }) };
    sim.dropConnections();
    await until(async () => (await warnings(resumed)).length > 0);
    sim.faults = {};
    rest.release();
    await resumed.result();

    expect(ofKind(await collect(resumed.events()), "stage:llm-resumed")).not.toEqual([]);
    expect(sim.ledger.map(({ request }) => request.user)).toEqual(["all", "other"]);
    await waiting.cancel();
  });

  test("a long line sends a call to the next model, and back to the line if that one fails", async ({
    rig,
    provider,
    expect,
  }) => {
    const { sim, at, ask } = provider;
    const model = [openai("gpt-5.4", at), openai("gpt-5.4-mini", at)];
    await atLimit(rig, provider, [ask("large", ALL), ask("either", { model })]);
    const waiting = await inLine(await rig.client.start("large", null));
    const moved = await rig.client.start("either", null);
    expect((await moved.result()).stages.either.model).toBe("gpt-5.4-mini");
    expect(await warnings(moved)).toMatchObject([{ code: "model_busy" }]);

    sim.next({ httpError: { status: 429, code: "insufficient_quota" } });
    const back = await inLine(await rig.client.start("either", null));
    await waiting.cancel();
    expect((await back.result()).stages.either.model).toBe("gpt-5.4");
  });

  test("a tenant at its limit does not hold up another", async ({ rig, provider, expect }) => {
    const { sim, at, ask } = provider;
    sim.next({ httpError: { status: 429, retryAfterMs: 1 } });
    const model = openai("gpt-5.4", { ...at, apiKey: ({ tags }) => `sk-${tags.tenant}` });
    await rig.serve([define(ask("all", { model, maxOutputTokens: 30_000 }))]);
    const start = (tenant) => rig.client.start("all", null, { tags: { tenant } });
    await (await start("acme")).result();
    const waiting = await inLine(await start("acme"));
    await (await start("bolt")).result();

    expect(sim.ledger.map(({ request }) => request.headers.authorization)).toEqual([
      "Bearer sk-acme",
      "Bearer sk-bolt",
    ]);
    await waiting.cancel();
  });

  test("a refusal fails a request that is larger than the limit, or a stage that asks for that", async ({
    rig,
    provider,
    expect,
  }) => {
    const rateLimits = { tokens: { limit: 100, remaining: 100 } };
    let requests = 0;
    const respond = async () => {
      requests++;
      throw new ModelError("rate_limit", "Busy.", { billed: false, rateLimits });
    };
    const huge = provider.ask("huge", { model: { respond }, prompt: "word".repeat(200) });
    const impatient = provider.ask("impatient", {
      model: { respond },
      retry: { nonRetryableErrorTypes: ["rate_limit"] },
    });
    await rig.serve([huge, impatient].map(define));

    await expect((await rig.client.start("huge", null)).result()).rejects.toThrow(
      /200 tokens, and the rate limit is 100/,
    );
    await expect((await rig.client.start("impatient", null)).result()).rejects.toMatchObject({ code: "rate_limit" });
    expect(requests).toBe(2);
  });

  test("scheduleToCloseTimeout still ends a call that is not in line", async ({ rig, provider, expect }) => {
    provider.sim.next({ holdQueued: latch() });
    await rig.serve([define(provider.ask("slow", { scheduleToCloseTimeout: "4s" }))]);
    await expect((await rig.client.start("slow", null)).result()).rejects.toThrow(/timeout.*scheduleToCloseTimeout/);
    await expect.poll(() => provider.sim.ledger.filter(({ status }) => status !== "cancelled")).toEqual([]);
  });
});
