import { approvalStage, llmStage, openai, pipelineStage, stage, tool } from "restage";
import { expect } from "vitest";
import { z } from "zod";
import { restage } from "../cli/restage.js";
import { type Rig, test } from "../support/rig.js";
import { collect, ofKind } from "../support/watch.js";
import { calls, define, openApproval, resetToStart } from "./scenario.js";

const NOT_WAITING = { code: "not_waiting" };

/** Serves a model stage whose refunds need a yes, and gives the amounts that were paid. */
async function serveAssistant(rig: Rig) {
  const paid: number[] = [];
  const refund = tool("refund", {
    description: "Pays an amount back.",
    input: z.object({ amount: z.number() }),
    approval: true,
    run: ({ amount }) => paid.push(amount),
  });
  await rig.serve([define("p", llmStage("assist", { model: openai("m"), prompt: "Help.", tools: [refund] }))]);
  return paid;
}

/** Asks about 5 in its first run and about 5,000 in any other. It ends with the amount that it paid. */
function payout() {
  const amounts = [5];
  const quote = stage("quote", { run: () => amounts.shift() ?? 5_000 });
  const ok = approvalStage("ok", { needs: { quote }, question: ({ quote }) => quote, answer: z.boolean() });
  return define("payout", stage("pay", { needs: { quote, ok }, run: ({ quote, ok }) => (ok ? quote : 0) }));
}

test("`restage answer` typed twice approves one call, not the next one too", async ({ rig }) => {
  rig.sim.next(calls("refund", { amount: 5 }), calls("refund", { amount: 5_000 }), "Done.");
  const paid = await serveAssistant(rig);
  const run = await rig.client.start("p", null);
  const sayYes = () => restage(["answer", run.id, "assist", "--value", "true"], { env: rig.env });
  const first = await openApproval(run);
  expect((await sayYes()).exitCode).toBe(0);
  const second = await openApproval(run, first.approvalId);

  expect((await sayYes()).exitCode).toBe(2);
  await expect(run.answer("assist", true)).rejects.toMatchObject(NOT_WAITING);
  await expect(run.answer(first.approvalId, true)).rejects.toMatchObject(NOT_WAITING);
  await run.answer(second.approvalId, false);
  await run.result();
  expect(paid).toEqual([5]);
});

async function cancelled(rig: Rig, id: string) {
  await rig.client.get(id).cancel();
  await expect(rig.client.get(id).result()).rejects.toMatchObject({ code: "cancelled" });
}

const waysToAskAgain = {
  async "its id is started again"(rig: Rig, id: string) {
    await cancelled(rig, id);
    return rig.client.start("payout", null, { id });
  },
  async "a plain Temporal client starts its id again"(rig: Rig, id: string) {
    await cancelled(rig, id);
    await rig.client.temporal.workflow.start("payout", { workflowId: id, taskQueue: rig.taskQueue, args: [null] });
    return rig.client.get(id);
  },
  "it is reset": resetToStart,
};

for (const [how, askAgain] of Object.entries(waysToAskAgain)) {
  test(`a yes meant for a run's earlier question is refused after ${how}`, async ({ rig }) => {
    await rig.serve([payout()]);
    const before = await rig.client.start("payout", null);
    const small = await openApproval(before);
    const run = await askAgain(rig, before.id);
    const large = await openApproval(run);
    expect([small.question, large.question]).toEqual([5, 5_000]);

    const plain = rig.client.temporal.workflow.getHandle(run.id);
    for (const stale of [small.approvalId, "ok"]) {
      await expect(run.answer(stale, true)).rejects.toMatchObject(NOT_WAITING);
      await expect(plain.executeUpdate("restage:answer", { args: [stale, true] })).rejects.toMatchObject({
        cause: { type: "not_waiting" },
      });
      await plain.signal("restage:answer", stale, true);
    }
    await run.answer(large.approvalId, false);
    expect((await run.result()).output).toBe(0);
  });
}

test("an approval's id names its stage and its asking, and is no other run's", async ({ rig }) => {
  await rig.serve([define("p", pipelineStage("sub", { pipeline: payout(), input: () => null }))]);
  const ids = [];
  for (let n = 0; n < 3; n++) ids.push((await openApproval(await rig.client.start("p", null))).approvalId);

  for (const id of ids) expect(id).toMatch(/^sub\/ok#[0-9a-f]{10}$/);
  expect(new Set(ids).size).toBe(3);
});

test("a stage's bare name answers its first tool call, from any client", async ({ rig }) => {
  rig.sim.reply(({ toolResults }) => (toolResults.length > 0 ? "Done." : calls("refund", { amount: 5 })));
  const paid = await serveAssistant(rig);
  const plain = (run) => rig.client.temporal.workflow.getHandle(run.id);
  for (const sayYes of [
    (run) => run.answer("assist", true),
    (run) => plain(run).executeUpdate("restage:answer", { args: ["assist", true] }),
    (run) => plain(run).signal("restage:answer", "assist", true),
  ]) {
    const run = await rig.client.start("p", null);
    await openApproval(run);
    await sayYes(run);
    await run.result();
  }
  expect(paid).toEqual([5, 5, 5]);
});

test("a yes that tries to change the call's arguments is refused", async ({ rig }) => {
  rig.sim.next(calls("refund", { amount: 5_000 }), "Done.");
  const paid = await serveAssistant(rig);
  const run = await rig.client.start("p", null);
  const { approvalId } = await openApproval(run);

  const edited = { approved: true, arguments: { amount: 5 } };
  await expect(run.answer(approvalId, edited)).rejects.toMatchObject({ code: "invalid_answer" });
  await run.answer(approvalId, false);
  await run.result();
  expect(paid).toEqual([]);
});

test("events tell a yes from a no", async ({ rig }) => {
  const answers = [true, false, { approved: false, reason: "Too much." }];
  rig.sim.next(...answers.map((_, amount) => calls("refund", { amount })), "Done.");
  await serveAssistant(rig);
  const run = await rig.client.start("p", null);
  let approvalId: string | undefined;
  for (const answer of answers) {
    ({ approvalId } = await openApproval(run, approvalId));
    await run.answer(approvalId, answer);
  }

  const answered = ofKind(await collect(run.events()), "stage:approval-answered");
  expect(answered.map(({ outcome }) => outcome)).toEqual(["accepted", "denied", "denied"]);
});
