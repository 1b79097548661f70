import { input, llmStage, openai, pipeline } from "restage";
import { expect } from "vitest";
import { z } from "zod";
import { test } from "../support/rig.js";
import { collect, deltas, latch, numbered, ofKind, until } from "../support/watch.js";

const nothing = input(z.object({}));
const team = z.object({ team: z.enum(["billing", "tech"]) });
const quickly = { initialInterval: 1 };
const ask = (options = {}, id = "ask") => llmStage(id, { model: openai("gpt-5.4"), prompt: "Help.", ...options });
const define = (output) => pipeline("p", { version: "1", input: nothing, output });

async function start(rig, options = {}, startOptions = {}) {
  await rig.serve([define(ask(options))]);
  return rig.client.start("p", {}, startOptions);
}

const retries = async (run) => ofKind(await collect(run.events()), "stage:retry").map(({ reason }) => reason);

test("a rejected answer is retried with the latest errors only, and every attempt is counted", async ({ rig }) => {
  rig.sim.next("not JSON", { json: { team: "sales" } }, { json: { team: "tech" } });
  const run = await start(rig, { output: team });
  const { output, usage } = await run.result();

  expect(output).toEqual({ team: "tech" });
  const [first, second, third] = rig.sim.ledger.map(({ request }) => request.user);
  expect(first).toBe("Help.");
  expect(second).toMatch(/^Help\.\n\n.*JSON/s);
  expect(third).toMatch(/^Help\.\n\n.*got "sales"/s);
  expect(third).not.toContain("JSON");
  expect(usage.output).toBe(rig.sim.ledger.reduce((sum, entry) => sum + entry.usage.output, 0));
  expect(ofKind(await collect(run.events()), "stage:llm-call")).toMatchObject([
    { attempt: 1, output: "not JSON", prompts: { user: first }, validationError: expect.any(String) },
    { attempt: 2, output: { team: "sales" }, prompts: { user: second }, validationError: expect.any(String) },
    { attempt: 3, output: { team: "tech" }, prompts: { user: third }, rawResponseId: rig.sim.ledger[2].id },
  ]);
});

test("at most three answers are paid for", async ({ rig }) => {
  rig.sim.reply({ json: { team: "sales" } });
  await expect((await start(rig, { output: team })).result()).rejects.toThrow(
    'Stage "ask" failed after 3 attempts (schema_validation): team: expected "billing" or "tech", got "sales"',
  );
  expect(rig.sim.ledger).toHaveLength(3);
});

test("refine and check feed the suffix, and a transform applies once", async ({ rig }) => {
  rig.sim.next({ json: { n: -1 } }, { json: { n: 1 } }, { json: { n: 5 } });
  const n = z.number().refine((value) => value > 0, "n must be positive");
  const output = z.object({ n: n.transform((value) => value * 2) });
  const run = await start(rig, { output, check: (answer) => (answer.n < 10 ? "too small" : undefined) });

  expect((await run.result()).output).toEqual({ n: 10 });
  expect(rig.sim.ledger[1].request.user).toContain("n must be positive");
  expect(rig.sim.ledger[2].request.user).toContain("too small");
  expect(ofKind(await collect(run.events()), "stage:llm-call").at(-1).output).toEqual({ n: 5 });
});

test("a check that throws pays for no second answer", async ({ rig }) => {
  const run = await start(rig, { check: () => null.field });
  await expect(run.result()).rejects.toMatchObject({ usage: { output: expect.toSatisfy((n) => n > 0) } });
  expect(rig.sim.ledger).toHaveLength(1);
});

test("a connection that drops again and again costs one response, and each chunk comes once", async ({ rig }) => {
  rig.sim.reply({ chunks: numbered(30) });
  rig.sim.faults = { dropEvery: 4 };
  const run = await start(rig, {}, { live: true });
  expect(deltas(await collect(run.events()))).toEqual(numbered(30));
  expect(rig.sim.ledger).toHaveLength(1);
});

test("a socket that dies before the id is a reported retry, within maxAttempts", async ({ rig }) => {
  rig.sim.reply({ dropBeforeId: true });
  const run = await start(rig, { retry: quickly, maxAttempts: 2 });
  await expect(run.result()).rejects.toMatchObject({ code: "transient", usage: { unknown: true } });
  expect(await retries(run)).toEqual(["transient"]);
  expect(rig.sim.ledger).toHaveLength(2);
  expect(rig.sim.ledger[1].request.metadata).toEqual({
    restage_run: run.id,
    restage_stage: "ask",
    restage_attempt: "2",
  });
});

test("each attempt's chunks carry its number, and the last attempt's are the result", async ({ rig }) => {
  rig.sim.next(
    { chunks: numbered(30), streamError: { code: "server_error", afterChunks: 20 } },
    { chunks: ["A", "B"] },
  );
  const run = await start(rig, { retry: quickly });
  const events = await collect(run.events());
  expect(deltas(events, 1)).toEqual(numbered(20));
  expect(deltas(events, 2)).toEqual(["A", "B"]);
  expect((await run.result()).output).toBe("AB");
});

test("cut-off JSON, reasoning only, a refusal and a filter have their own codes, and are not retried", async ({
  rig,
}) => {
  await rig.serve([define(ask({ output: team }))]);
  const cases = [
    [{ text: '{"team":"bil', incomplete: "max_output_tokens" }, "truncated", '{"team":"bil'],
    [{ reasoning: "Hmm.", incomplete: "max_output_tokens" }, "no_answer", ""],
    [{ refusal: "I can't." }, "refusal", "I can't."],
    [{ text: '{"te', incomplete: "content_filter" }, "content_filter", '{"te'],
  ];
  for (const [reply, code, text] of cases) {
    rig.sim.next(reply);
    const error = await (await rig.client.start("p", {})).result().catch((thrown) => thrown);
    expect([error.code, error.text ?? ""]).toEqual([code, text]);
    expect(error.usage.output).toBe(rig.sim.ledger.at(-1).usage.output);
  }
  expect(rig.sim.requests.filter(({ kind }) => kind === "create")).toHaveLength(4);
});

test("200 runs that meet a quota error make one request each", async ({ rig }) => {
  rig.sim.reply({ httpError: { status: 429, code: "insufficient_quota" } });
  await rig.serve([define(ask())]);
  const codes = [];
  const lane = async () => {
    for (let n = 0; n < 10; n++) await (await rig.client.start("p", {})).result().catch(({ code }) => codes.push(code));
  };
  await Promise.all(Array.from({ length: 20 }, lane));
  expect(codes).toEqual(Array(200).fill("quota"));
  expect(rig.sim.requests).toHaveLength(200);
}, 180_000);

test("an ordinary 429 is waited out as Retry-After says, and spends no paid attempt", async ({ rig }) => {
  const limited = (retryAfterMs) => ({ httpError: { status: 429, code: "rate_limit_exceeded", retryAfterMs } });
  rig.sim.next(limited(0), limited(0), limited(0), limited(400), "Done.");
  const run = await start(rig, { retry: quickly, maxAttempts: 1 });

  expect(await run.result()).toMatchObject({ output: "Done.", stages: { ask: { attempts: 5 } } });
  expect((await run.result()).usage.unknown).toBeUndefined();
  expect(await retries(run)).toEqual(Array(4).fill("rate_limit"));
  expect(rig.sim.requests[4].at - rig.sim.requests[3].at).toBeGreaterThanOrEqual(400);
});

test("a list of models falls back on quota, unavailability and used-up retries, but not on a bad key", async ({
  rig,
}) => {
  const replies = {
    broke: { httpError: { status: 429, code: "insufficient_quota" } },
    down: { httpError: { status: 503 } },
    wrong: { json: { team: "sales" } },
    good: { json: { team: "tech" } },
  };
  rig.sim.reply(({ model }) => replies[model]);
  const run = await start(rig, { model: Object.keys(replies).map((name) => openai(name)), output: team });

  expect((await run.result()).stages.ask).toMatchObject({ model: "good", attempts: 6 });
  expect(rig.sim.requests.map(({ body }) => body.model)).toEqual(["broke", "down", "wrong", "wrong", "wrong", "good"]);
  expect(ofKind(await collect(run.events()), "stage:llm-fallback").map(({ model }) => model)).toEqual([
    "broke",
    "down",
    "wrong",
  ]);
  rig.sim.next({ httpError: { status: 401, code: "invalid_api_key" } });
  await expect((await rig.client.start("p", {})).result()).rejects.toMatchObject({ code: "authentication" });
});

test("a request that overruns is cancelled and sent again", async ({ rig }) => {
  rig.sim.next({ holdQueued: latch() }, "Done.");
  const run = await start(rig, { startToCloseTimeout: "3s", retry: quickly });
  expect((await run.result()).output).toBe("Done.");
  expect(await retries(run)).toEqual(["timeout"]);
  expect(rig.sim.ledger[0].status).toBe("cancelled");
});

test("a response that cannot be read for a while is resumed, not sent again", async ({ rig }) => {
  rig.sim.reply({ chunks: numbered(10) });
  rig.sim.faults = { dropEvery: 4, httpError: ({ kind }) => (kind === "create" ? undefined : { status: 500 }) };
  const run = await start(rig, { model: openai("gpt-5.4", { outageMs: 100 }) });
  for await (const event of run.events()) if (event.kind === "stage:warning") rig.sim.faults = {};

  expect(deltas(await collect(run.events()))).toEqual(numbered(10));
  expect(rig.sim.ledger).toMatchObject([{ status: "completed", cancelRequests: 0 }]);
});

test("a stage can continue an earlier stage's response", async ({ rig }) => {
  await rig.serve([define(ask({ previousResponse: ask({}, "first") }, "second"))]);
  await (await rig.client.start("p", {})).result();
  expect(rig.sim.ledger[1].request.body.previous_response_id).toBe(rig.sim.ledger[0].id);
});

test("a model of the user's own needs only respond, and its usage is unknown", async ({ rig }) => {
  const answers = [{ team: "sales" }, '{"team":"tech"}'];
  const asked = [];
  const model = { respond: async ({ userMessage }) => asked.push(userMessage) && { output: answers.shift() } };
  expect(await (await start(rig, { model, output: team })).result()).toMatchObject({
    output: { team: "tech" },
    usage: { unknown: true },
    stages: { ask: { model: "unnamed_client", attempts: 2 } },
  });
  expect(asked[1]).toContain('got "sales"');
});

test("a model's concurrency queues calls", async ({ rig }) => {
  const go = latch();
  const running = () => rig.sim.ledger.filter(({ status }) => status !== "completed").length;
  const seen = [];
  rig.sim.reply(() => seen.push(running()) && { holdQueued: go });
  const model = openai("gpt-5.4", { concurrency: 2 });
  await rig.serve([define(Object.fromEntries(numbered(6).map((id) => [id, ask({ model }, id.trim())])))]);
  const run = await rig.client.start("p", {});
  await until(
    async () => running() === 2 && ofKind(await collect(run.events({ follow: false })), "stage:start").length === 6,
  );
  go.release();

  await run.result();
  expect(seen).toHaveLength(6);
  expect(Math.max(...seen)).toBe(1);
});

test("a prompt that throws on the way to a resume does not cost the response", async ({ rig }) => {
  const rest = latch();
  rig.sim.next({ text: "Done.", holdQueued: rest });
  let calls = 0;
  const p = define(ask({ retry: quickly, prompt: () => (++calls === 2 ? null.cold : "Help.") }));
  const worker = await rig.serve([p]);
  const run = await rig.client.start(p, {});
  await until(async () => (await run.status()).stages.ask?.responseId);
  await worker.stop();
  rest.release();
  await rig.serve([p]);

  expect((await run.result()).output).toBe("Done.");
  expect([calls, rig.sim.ledger.length]).toEqual([3, 1]);
});

test("a stage cannot continue an answer that has no response id", async ({ rig }) => {
  rig.sim.reply("not JSON");
  const house = { name: "house", respond: async () => ({ output: { team: "tech" } }) };
  const first = ask({ model: [openai("m"), house], output: team, maxAttempts: 1 }, "first");
  await rig.serve([define(ask({ previousResponse: first }, "second"))]);
  await expect((await rig.client.start("p", {})).result()).rejects.toThrow(/model "house" gave no response id/);
  expect(rig.sim.ledger).toHaveLength(1);
});
