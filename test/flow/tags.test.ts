import { randomUUID } from "node:crypto";
import { InMemorySpanExporter, NodeTracerProvider, SimpleSpanProcessor } from "@opentelemetry/sdk-trace-node";
import * as fc from "fast-check";
import { input, llmStage, loopStage, mapStage, openai, pipeline, StageError, stage, tool } from "restage";
import { cachedTools, chatPipeline } from "restage/chat";
import { expect, onTestFinished } from "vitest";
import { z } from "zod";
import { sameTags, searchTerms, tagsProblem } from "../../src/protocol/tags.js";
import { restage } from "../cli/restage.js";
import { test } from "../support/rig.js";

const acme = { tenant: "acme" };
const bolt = { tenant: "bolt" };
const given = input(z.string());
const whose = stage("whose", {
  needs: { given },
  run: ({ given }, { tags }) => {
    if (given === "fail") throw new StageError("It failed.");
    return tags;
  },
});
const echo = pipeline("echo", { version: "1", input: given, output: whose });

test("tags reach children, rounds, tools, approval functions, undos, chat stages and spans", async ({ rig }) => {
  const spans = new InMemorySpanExporter();
  const tracing = new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(spans)] });
  tracing.register();
  onTestFinished(() => tracing.shutdown());
  const seen: Record<string, unknown> = {};
  let lookups = 0;
  const lookUp = tool("look_up", {
    description: "",
    input: z.object({}),
    approval: (_, { tags }) => {
      seen.approval = tags;
      return false;
    },
    run: (_, { tags }) => `${tags.tenant} ${++lookups}`,
  });
  const each = mapStage("each", { pipeline: echo, items: () => ["a", "b"] });
  const again = loopStage("again", { pipeline: echo, input: () => "a", until: () => true, maxRounds: 1 });
  const ask = llmStage("ask", { model: openai("gpt-5.4"), prompt: "Look.", tools: [lookUp] });
  const charge = stage("charge", {
    needs: { each, again, ask },
    run: (needs) => void Object.assign(seen, needs),
    undo: (_result, _needs, { tags }) => void Object.assign(seen, { undo: tags }),
  });
  const ship = stage("ship", { needs: { charge }, run: () => Promise.reject(new StageError("No stock.")) });
  const order = pipeline("order", { version: "1", input: given, output: ship });
  const stages = [cachedTools({ tools: [lookUp], ttlMs: 60_000 })];
  const chat = chatPipeline("chat", { version: "1", model: openai("gpt-5.4"), stages });
  await rig.serve([order, chat]);
  rig.sim.next({ toolCalls: [{ name: "look_up", arguments: {} }] }, "Found.");

  await expect((await rig.client.start(order, "", { tags: acme })).result()).rejects.toThrow("No stock.");
  expect(seen).toEqual({ each: [acme, acme], again: acme, ask: "Found.", approval: acme, undo: acme });
  expect(JSON.stringify(rig.sim.ledger[1].request.body)).toContain("acme 1");
  const finished = spans.getFinishedSpans();
  expect(finished.map(({ name }) => name)).toEqual(expect.arrayContaining(["chat gpt-5.4", "execute_tool look_up"]));
  expect(new Set(finished.map(({ attributes }) => attributes["restage.tag.tenant"]))).toEqual(new Set(["acme"]));

  const results: unknown[] = [];
  for (const tags of [acme, bolt, acme]) {
    await (await rig.client.start(chat, { query: "Hi", toolCalls: [{ name: "look_up" }] }, { tags })).result();
    results.push(/(acme|bolt) \d/.exec(JSON.stringify(rig.sim.ledger.at(-1)?.request.body))?.[0]);
  }
  expect(results).toEqual(["acme 2", "bolt 3", "acme 2"]);
});

test("runs are found by tag and state, whatever the tags hold and whoever started them", async ({ rig }) => {
  await rig.serve([echo]);
  const { client, taskQueue } = rig;
  const odd = { 'a=b "c"': `x" OR '1'='1 \\ 100% ♡ 日本語\n`, plain: "Müller & Söhne" };
  const [done, failed, upper, strange, bare] = await Promise.all([
    client.start(echo, "", { tags: { ...acme, plan: "pro" } }),
    client.start(echo, "fail", { tags: acme }),
    client.start(echo, "", { tags: { tenant: "ACME" } }),
    client.start(echo, "", { tags: odd }),
    client.start(echo, "", { tags: {} }),
  ]);
  const plainly = (tags: unknown, workflowId = randomUUID()) =>
    client.temporal.workflow.execute("echo", { taskQueue, workflowId, args: ["", { tags }] });
  const plainId = randomUUID();
  const fullest = Object.fromEntries(
    [..."abcdefg"].map((name) => [name, "x".repeat(256)]).concat([["h", "x".repeat(66)]]),
  );
  expect((await plainly(bolt, plainId)).output).toEqual(bolt);
  expect((await plainly(fullest)).output).toEqual(fullest);
  await expect(plainly({ tenant: 7 })).rejects.toMatchObject({ cause: { type: "invalid_input" } });
  await expect(client.start(echo, "", { tags: { ...fullest, i: "x" } })).rejects.toThrow("over the limit of 1900");
  await expect(client.list({ tags: { tenant: undefined as never } })).rejects.toThrow('tag "tenant" must be text');
  await expect(client.list({ state: "done" as never })).rejects.toThrow("state must be one of");
  await Promise.allSettled([done, failed, upper, strange, bare].map((run) => run.result()));

  const ids = async (options) => (await client.list(options)).map(({ id }) => id).sort();
  await expect.poll(() => ids({ state: "completed" })).toHaveLength(6);
  await expect.poll(() => ids({ tags: acme, state: "failed" })).toEqual([failed.id]);
  expect(await ids({ tags: acme })).toEqual([done.id, failed.id].sort());
  expect(await ids({ tags: { ...acme, plan: "pro" } })).toEqual([done.id]);
  expect(await ids({ tags: { tenant: "acm" } })).toEqual([]);
  for (const state of ["running", "cancelled", "terminated", "timed_out"]) expect(await ids({ state })).toEqual([]);
  expect(await client.list({ tags: odd })).toMatchObject([{ id: strange.id, tags: odd }]);
  expect(await client.list({ tags: bolt })).toMatchObject([{ id: plainId, tags: bolt }]);
  expect((await failed.status()).tags).toEqual(acme);

  const [tagged, untagged] = await Promise.all([rig.history(done.id), rig.history(bare.id)]);
  const upserts = (events) =>
    events.filter(
      (it) => it.upsertWorkflowSearchAttributesEventAttributes ?? it.workflowPropertiesModifiedEventAttributes,
    );
  expect([upserts(tagged).length, upserts(untagged).length]).toEqual([1, 0]);
  expect(await rig.historyText(bare.id)).not.toMatch(/tags/i);

  const [started, listed] = await Promise.all([
    restage(["run", "echo", "--input", '""', "--tag", "a=b=c", "--tag", "d=e"], { env: rig.env }),
    restage(["ls", "--tag", "tenant=acme", "--state", "failed"], { env: rig.env }),
  ]);
  expect(JSON.parse(started.stdout).output).toEqual({ a: "b=c", d: "e" });
  expect(listed.stdout.split("\n").slice(1)).toEqual([expect.stringMatching(`^${failed.id} .* tenant=acme$`)]);
});

test("work with other tags shares no id, key or result", async ({ rig }) => {
  const charges: string[] = [];
  const charge = stage("charge", {
    run: (_, { tags, idempotencyKey }) => charges.push(`${tags.tenant} ${idempotencyKey}`),
  });
  const after = stage("after", { needs: { charge }, run: () => Promise.reject(new StageError("No stock.")) });
  await rig.serve([echo, pipeline("order", { version: "1", input: given, output: after })]);
  const { client, taskQueue } = rig;
  const taken = await client.start(echo, "", { tags: acme });
  for (const tags of [bolt, undefined, { ...acme, more: "x" }]) {
    await expect(client.start(echo, "", { id: taken.id, tags })).rejects.toMatchObject({ code: "id_conflict" });
  }
  expect((await (await client.start(echo, "", { id: taken.id, tags: acme })).result()).output).toEqual(acme);

  const id = randomUUID();
  const fails = (run) => expect(run.result()).rejects.toThrow("No stock.");
  await fails(await client.start("order", "", { id, tags: acme }));
  const rerun = await client.get(id).rerun();
  await fails(rerun);
  expect([(await rerun.status()).tags, charges.length]).toEqual([acme, 1]);

  const thief = randomUUID();
  const options = { tags: bolt, sources: [{ workflowId: id, scope: id }] };
  await expect(
    client.temporal.workflow.execute("order", { taskQueue, workflowId: thief, args: ["", options] }),
  ).rejects.toMatchObject({ cause: { message: expect.stringContaining("has other tags") } });
  await fails(await client.get(thief).rerun());
  await expect(client.start("order", "", { id, tags: bolt, onFailed: "rerun" })).rejects.toThrow("other tags");
  await fails(await client.start("order", "", { id, tags: bolt }));
  expect(charges.map((line) => line.split(" ")[0])).toEqual(["acme", "bolt", "bolt"]);
  expect(new Set(charges.map((line) => line.split(" ")[1])).size).toBe(3);
});

for (const [what, type] of [
  ["no attribute", undefined],
  ["an attribute of another type", 2],
] as const) {
  test(`in a namespace with ${what} for tags, runs still work`, async ({ rig }) => {
    const namespace = randomUUID();
    const { workflowService, connection } = rig.client.temporal;
    await workflowService.registerNamespace({ namespace, workflowExecutionRetentionPeriod: { seconds: 86_400 } });
    const client = await rig.connect({ namespace });
    await expect.poll(() => client.list()).toEqual([]);
    if (type) {
      await connection.operatorService.addSearchAttributes({ namespace, searchAttributes: { RestageTags: type } });
      await expect.poll(() => client.list({ tags: acme })).toEqual([]);
    } else {
      await expect(client.list({ tags: acme })).rejects.toThrow(
        `temporal operator search-attribute create --namespace ${namespace} --name RestageTags --type KeywordList`,
      );
    }
    await rig.serve([echo], { namespace });
    expect((await (await client.start(echo, "", { tags: { ...acme, plan: "pro" } })).result()).output).toMatchObject(
      acme,
    );
    await expect.poll(() => client.list()).toMatchObject([{ tags: acme }]);
  });
}

test("different tags never have the same search terms, and none can end a quotation", async () => {
  const text = fc.string({ unit: fc.constantFrom(..."a=%3D\"'\\♡\n é😀"), minLength: 1, maxLength: 6 });
  const tags = fc.dictionary(text, text, { maxKeys: 3 });
  const property = fc.property(tags, (some) => {
    expect(tagsProblem(some)).toBeUndefined();
    const terms = searchTerms(some);
    expect(terms.join()).not.toMatch(/["'\\♡\n]/);
    const read = terms.map((term) => term.split(/=(.*)/s, 2).map(decodeURIComponent));
    expect(sameTags(Object.fromEntries(read), some)).toBe(true);
  });
  await fc.assert(property, { seed: 1 });
  for (const bad of [
    null,
    [],
    "a",
    new Map(),
    { "": "a" },
    { a: "" },
    { a: "\ud800" },
    JSON.parse('{"__proto__":"a"}'),
  ])
    expect(tagsProblem(bad)).toBeDefined();
});
