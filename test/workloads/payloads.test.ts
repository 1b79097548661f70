import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { approvalStage, input, llmStage, mapStage, openai, optional, pipeline, stage, tool } from "restage";
import { folderStorage } from "restage/client";
import { expect } from "vitest";
import { z } from "zod";
import { test } from "../support/rig.js";
import { sealingCodec } from "../support/sealing-codec.mjs";
import { collect, deltas, ofKind } from "../support/watch.js";

const any = input(z.any());
const define = (id, output) => pipeline(id, { version: "1", input: any, output });
const big = (megabytes) => "x".repeat(megabytes * 1e6);
const length = (id, need) => stage(id, { needs: { need }, run: (needs) => needs.need.length });

const fetchBig = tool("fetch", { description: "", input: z.object({}), run: () => big(3) });
const parts = Object.fromEntries(["a", "b", "c"].map((id) => [id, stage(id, { run: () => big(0.9) })]));
const oversized = {
  output: optional(length("after", stage("make", { run: () => big(3) }))),
  tool: optional(llmStage("act", { model: openai("m"), prompt: "Go.", tools: [fetchBig] })),
  joined: optional(stage("join", { needs: parts, run: ({ a, b, c }) => (a + b + c).length })),
};

test("with no storage an oversized value fails once, naming the stage and the size", async ({ rig }) => {
  await rig.serve([define("p", oversized), define("wide", parts)]);
  await expect(rig.client.start("p", big(3))).rejects.toThrow(/The input is 3.0 MB.*RESTAGE_PAYLOAD_DIR/);
  const { stages } = await (await rig.client.start("p", null)).result();

  const refused = (text) => ({
    status: "failed",
    attempts: 1,
    error: { code: "payload_too_large", message: expect.stringMatching(text) },
  });
  expect(stages).toMatchObject({
    make: refused(/output is 3.0 MB/),
    act: refused(/"fetch" is 3.0 MB/),
    join: refused(/needs is 2.7 MB/),
  });
  expect(rig.sim.ledger).toHaveLength(1);
  await expect((await rig.client.start("wide", null)).result()).rejects.toThrow(/its output is 2.7 MB/);
});

test("an oversized answer is not asked for again", async ({ rig }) => {
  rig.sim.reply({ chunks: [big(1.5), big(1.5)] });
  await rig.serve([define("p", llmStage("ask", { model: openai("m"), prompt: "Go." }))]);
  await expect((await rig.client.start("p", null)).result()).rejects.toMatchObject({
    stage: "ask",
    code: "payload_too_large",
  });
  expect(rig.sim.ledger).toHaveLength(1);
});

test("text that piles up behind a slow signal is sent in pieces, and leaves the result room for the answer", async ({
  rig,
}) => {
  const slow = { encode: (payloads) => sleep(300, payloads), decode: async (payloads) => payloads };
  const [tooLong, justFits] = [big(2.5), "語".repeat(660_000)];
  rig.sim.reply(({ user }) => ({ chunks: [user === "more" ? tooLong : justFits] }));
  const ask = llmStage("ask", { model: openai("m"), needs: { any }, prompt: (needs) => needs.any });
  await rig.serve([define("p", length("size", ask))], { dataConverter: { payloadCodecs: [slow] } });
  const [more, less] = [await rig.client.start("p", "more"), await rig.client.start("p", "less", { live: false })];

  const signal = AbortSignal.timeout(40_000);
  await expect(more.result({ signal })).rejects.toMatchObject({ stage: "ask", code: "payload_too_large" });
  expect((await less.result({ signal })).output).toBe(justFits.length);
  expect(rig.sim.requests.map(({ kind }) => kind).filter((kind) => kind === "create")).toHaveLength(2);
});

test("with a folder they are offloaded, and a client on the same machine needs no setting", async ({ rig }) => {
  const dataConverter = { externalStorage: folderStorage(join(rig.dir, "payloads")) };
  await rig.serve([define("p", { ...oversized, input: length("input", any) })], { dataConverter });
  const run = await rig.client.start("p", big(3));

  expect((await run.result()).output).toMatchObject({
    output: 3e6,
    joined: 2.7e6,
    input: 3e6,
    tool: expect.any(String),
  });
  expect(rig.sim.ledger[1].request.toolResults[0].output).toHaveLength(3e6);
  expect(ofKind(await collect((await rig.connect()).get(run.id).events()), "stage:tool-result")[0].result).toHaveLength(
    3e6,
  );
  expect((await rig.client.temporal.workflow.getHandle(run.id).describe()).historySize).toBeLessThan(100_000);
}, 180_000);

test("a 20 MB document passes through a pipeline, and its events still read", async ({ rig }) => {
  const dataConverter = { externalStorage: folderStorage(join(rig.dir, "payloads")) };
  const upper = stage("upper", { needs: { any }, run: ({ any }) => any.toUpperCase() });
  const title = llmStage("title", { needs: { upper }, model: openai("m"), prompt: ({ upper }) => upper.slice(0, 3e6) });
  await rig.serve([define("p", { upper, title })], { dataConverter });
  const run = await (await rig.connect({ dataConverter })).start("p", big(20));

  const { output } = await run.result();
  expect(output.upper === big(20).toUpperCase()).toBe(true);
  const events = await collect(run.events());
  expect(ofKind(events, "stage:llm-request")[0].prompts.user).toHaveLength(3e6);
  expect(deltas(events).join("")).toBe(output.title);
}, 180_000);

test("with an encrypting codec nothing is stored in the clear, and events read as usual", async ({ rig }) => {
  const dir = join(rig.dir, "payloads");
  const dataConverter = { payloadCodecs: [sealingCodec()], externalStorage: folderStorage(dir) };
  const loud = stage("loud", { local: true, needs: { any }, run: ({ any }) => `${any}!`.repeat(10_000) });
  const say = llmStage("say", { needs: { any }, model: openai("m"), prompt: ({ any }) => any });
  const each = mapStage("each", { needs: { any }, items: ({ any }) => [any], pipeline: define("child", say) });
  const ok = approvalStage("ok", { needs: { any }, question: ({ any }) => any, answer: z.string() });
  rig.sim.reply({ chunks: ["SECRET ", "answer"] });
  await rig.serve([define("p", { size: length("size", loud), say, each, ok })], { dataConverter });
  const client = await rig.connect({ dataConverter });
  const run = await client.start("p", "SECRET", { live: true });

  const events = [];
  for await (const event of run.events()) {
    events.push(event);
    if (event.kind === "stage:approval-requested") await run.answer("ok", "SECRET yes");
  }
  expect((await run.result()).output).toEqual({
    size: 70_000,
    say: "SECRET answer",
    each: ["SECRET answer"],
    ok: "SECRET yes",
  });
  expect(deltas(events)).toHaveLength(4);
  const stored = readdirSync(dir).map((file) => readFileSync(join(dir, file), "latin1"));
  expect(stored.length).toBeGreaterThan(0);
  expect(stored.join() + (await rig.historyText(run.id))).not.toContain("SECRET");
  expect((await (await run.rerun()).result()).stages.say.reused).toBe(true);
});
