// What a rerun may take from the runs before it, when more than one thing has changed.
import { approvalStage, llmStage, mapStage, openai, optional, pipelineStage, StageError, stage, tool } from "restage";
import { publicEvent } from "restage/client";
import { expect, onTestFinished } from "vitest";
import { z } from "zod";
import { type Rig, test } from "../support/rig.js";
import { collect, latch, until } from "../support/watch.js";
import { any, calls, declined, define, openApproval, resetToStart } from "./scenario.js";

const model = openai("m");
const outputOf = async (run) => (await (await run).result()).output;
const asChild = (pipeline, input = (_): unknown => null, needs = {}) =>
  pipelineStage("sub", { pipeline, input, needs });

test("a child's code is not reused for another child's, nor for edited code under a parent's new version", async ({
  rig,
}) => {
  const hold = define("hold", stage("call", { run: () => "held" }));
  const charge = define("charge", stage("call", { run: () => "charged" }));
  const first = await rig.serve([define("p", asChild(hold)), define("p", asChild(charge), "2")]);
  const run = await rig.client.start("p", null, { version: "1" });
  await run.result();
  const second = await run.rerun();
  expect(await outputOf(second)).toBe("charged");
  await first.stop();

  await rig.serve([define("p", asChild(define("charge", stage("call", { run: () => "edited" }))), "3")]);
  expect(await outputOf(second.rerun())).toBe("edited");
});

test("a tool loop is not reused when the needs that its tools read have changed", async ({ rig }) => {
  const balance = tool("balance", { description: "", input: z.object({}), run: (_, { needs }) => needs.tenant });
  const version = (tenant, number) =>
    define("p", llmStage("act", { needs: { tenant }, model, prompt: "Go.", tools: [balance] }), number);
  rig.sim.reply(({ toolResults }) => toolResults[0]?.output ?? calls("balance", {}));
  await rig.serve([
    version(stage("tenant", { run: () => "A" }), "1"),
    version(stage("tenant", { run: () => "B" }), "2"),
  ]);
  const run = await rig.client.start("p", null, { version: "1" });

  expect([await outputOf(run), await outputOf(run.rerun())]).toEqual(["A", "B"]);
});

test("a yes does not carry over to a child whose input has changed", async ({ rig }) => {
  const child = define("child", approvalStage("ok", { question: "Pay?", answer: z.boolean() }));
  await rig.serve([
    define(
      "p",
      asChild(child, () => 5),
    ),
    define(
      "p",
      asChild(child, () => 5_000),
      "2",
    ),
  ]);
  const run = await rig.client.start("p", null, { version: "1" });
  await run.answer((await openApproval(run)).approvalId, true);
  await run.result();

  const again = await run.rerun({ id: rig.taskQueue });
  const { approvalId } = await openApproval(again);
  await expect(again.answer("sub/other", true)).rejects.toThrow(`Waiting: "${approvalId}"`);
});

test("a stage that reads why an optional need failed runs again when that reason changes", async ({ rig }) => {
  const codes = ["one", "two"];
  const flaky = stage("flaky", { run: () => Promise.reject(new StageError("No.", { code: codes.shift() })) });
  await rig.serve([
    define("p", stage("why", { needs: { flaky: optional(flaky) }, run: (_, { reports }) => reports.flaky.error.code })),
  ]);
  const run = await rig.client.start("p", null);

  expect([await outputOf(run), await outputOf(run.rerun())]).toEqual(["one", "two"]);
});

test("a mistyped from renews no key, and an item is counted as in the run that is rerun", async ({ rig }) => {
  const [keys, done, list] = [[], [], ["a", "b", "c"]];
  const item = define("item", stage("do", { needs: { any }, run: ({ any }) => done.push(any) && any }));
  const each = mapStage("each", { pipeline: item, items: () => list });
  await rig.serve([
    define("p", stage("pay", { needs: { each }, run: (_, context) => keys.push(context.idempotencyKey) })),
  ]);
  let run = await rig.client.start("p", null);
  await run.result();
  for (const from of ["each/typo", "each[9]"]) {
    run = await run.rerun({ from });
    await expect(run.result()).rejects.toMatchObject({ code: "unknown_stage" });
  }
  run = await run.rerun();
  await run.result();
  expect(keys).toHaveLength(1);

  list.shift();
  await outputOf(run.rerun({ from: "each[2]" }));
  expect(done.slice(3)).toEqual(["c"]);
});

test("resetting a parent does not pay again for its child's answer", async ({ rig }) => {
  const rest = latch();
  rig.sim.next({ chunks: ["One, ", "two."], hold: { afterChunks: 1, until: rest } });
  await rig.serve([define("p", asChild(define("child", llmStage("write", { model, prompt: "Write." }))))]);
  const run = await rig.client.start("p", null);
  await until(() => rig.sim.ledger.length === 1);
  const reset = await resetToStart(rig, run.id);
  rest.release();

  expect(await outputOf(reset)).toBe("One, two.");
  expect(rig.sim.ledger).toHaveLength(1);
});

test("a check that a deploy adds under an open run keeps rejected text from a browser", async ({ rig }) => {
  const ok = approvalStage("ok", { question: "Go?", answer: z.boolean() });
  const version = (check?) => define("p", llmStage("write", { needs: { ok }, model, prompt: "Write.", check }));
  const first = await rig.serve([version()]);
  const run = await rig.client.start("p", null);
  await openApproval(run);
  await first.stop();
  rig.sim.next("Secret.", "Fine.");
  await rig.serve([version((text) => text === "Fine.")]);
  await run.answer("ok", true);

  const shown = (await collect(run.events())).map(publicEvent).flatMap((event) => event?.delta ?? []);
  expect(shown.join("")).toBe("Fine.");
});

/** Serves a pipeline as `restage dev` does without a key, for as long as `use` takes. */
async function whileSimulated(rig: Rig, pipeline, use) {
  process.env.RESTAGE_SIMULATOR_URL = rig.sim.url;
  onTestFinished(() => void delete process.env.RESTAGE_SIMULATOR_URL);
  const worker = await rig.serve([pipeline]);
  await use();
  await worker.stop();
  delete process.env.RESTAGE_SIMULATOR_URL;
}

test("a simulated run between real ones changes no real key, and shares none for what it made up", async ({ rig }) => {
  const effects = [];
  const note = (id, needs, fail = () => false) =>
    stage(id, {
      needs,
      run(_, { idempotencyKey }) {
        effects.push([id, idempotencyKey]);
        if (fail()) throw declined();
      },
    });
  const pay = note("pay", {}, () => effects.length === 1);
  const p = define("p", note("send", { draft: llmStage("draft", { needs: { pay }, model, prompt: "Write." }) }));
  const start = async () => (await rig.client.start("p", null, { id: rig.taskQueue })).result();
  const real = await rig.serve([p]);
  await expect(start()).rejects.toMatchObject({ code: "declined" });
  await real.stop();
  await whileSimulated(rig, p, async () => expect((await start()).simulated).toBe(true));
  await rig.serve([p]);
  expect((await start()).simulated).toBeUndefined();

  const keysOf = (stage) => new Set(effects.filter(([id]) => id === stage).map(([, key]) => key));
  expect([effects.length, keysOf("pay").size, keysOf("send").size]).toEqual([5, 1, 2]);
});

test("a real worker does not act on what the simulator made up in a run that is still open", async ({ rig }) => {
  const sent = [];
  const draft = llmStage("draft", { model, prompt: "Write." });
  const ok = approvalStage("ok", { question: "Go?", answer: z.boolean() });
  const p = define("p", stage("send", { needs: { draft, ok }, run: ({ draft }) => sent.push(draft) }));
  const run = await rig.client.start("p", null);
  await whileSimulated(rig, p, () => until(async () => (await run.status()).stages.draft?.status === "completed"));
  await rig.serve([p]);
  await run.answer((await openApproval(run)).approvalId, true);

  await expect(run.result()).rejects.toMatchObject({ code: "simulated", stage: "send" });
  expect(sent).toEqual([]);
});
