import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { llmStage, openai, stage, tool } from "restage";
import { describe } from "vitest";
import { z } from "zod";
import { type Rig, test } from "../support/rig.js";
import { collect, latch, ofKind } from "../support/watch.js";
import { define } from "./scenario.js";

const refunds = new Map<Rig, number>();

/** Cancels a run whose refund is under way, and goes on for as long as `outlast` says. Gives the run's events. */
async function cancelDuringRefund(rig: Rig, kind: string, outlast: () => Promise<unknown>) {
  const began = latch();
  async function refund(_: unknown, { signal }) {
    refunds.set(rig, (refunds.get(rig) ?? 0) + 1);
    if (refunds.get(rig) > 1) return "Refunded.";
    began.release();
    await once(signal, "abort");
    await outlast();
    return "Refunded.";
  }
  // With an address of its own, the model does not depend on which of these tests last set the environment.
  const model = openai("m", { baseURL: rig.sim.url, apiKey: "sk-test" });
  const tools = [tool("refund", { description: "Pays back.", input: z.object({}), run: refund })];
  const act = kind === "tool" ? llmStage("act", { model, prompt: "Help.", tools }) : stage("act", { run: refund });
  await rig.serve([define("p", act)]);
  const run = await rig.client.start("p", null);
  await began;
  await run.cancel();
  return { run, events: await collect(run.events()) };
}

const aMoment = () => sleep(100);

describe.concurrent("after a cancel", () => {
  test("the result of a tool that finishes anyway is recorded", async ({ rig, expect }) => {
    const { run, events } = await cancelDuringRefund(rig, "tool", aMoment);

    await expect(run.result()).rejects.toMatchObject({ code: "cancelled" });
    expect(ofKind(events, "stage:tool-result")).toMatchObject([{ result: "Refunded.", isError: false }]);
    expect(ofKind(events, "stage:warning")).toEqual([]);
    expect(rig.sim.ledger).toHaveLength(1);
  });

  test("the result of a stage that finishes anyway is recorded", async ({ rig, expect }) => {
    const { run, events } = await cancelDuringRefund(rig, "stage", aMoment);

    await expect(run.result()).rejects.toMatchObject({ code: "cancelled" });
    expect(ofKind(events, "stage:end")).toMatchObject([{ status: "completed" }]);
    expect(ofKind(events, "stage:warning")).toEqual([]);
  });

  for (const kind of ["tool", "stage"]) {
    test(`a rerun does not rely on what a ${kind} returned after it had seen the signal`, async ({ rig, expect }) => {
      const { run } = await cancelDuringRefund(rig, kind, aMoment);
      const { stages } = await (await run.rerun()).result();

      expect(stages.act.reused).toBeUndefined();
      expect(refunds.get(rig)).toBe(2);
    });

    test(`the run says that it does not know the outcome of a ${kind} that goes on`, async ({ rig, expect }) => {
      const finish = latch();
      const { run, events } = await cancelDuringRefund(rig, kind, () => finish);
      finish.release();

      await expect(run.result()).rejects.toMatchObject({ code: "cancelled" });
      expect(events.filter((event) => event.kind === "stage:warning" || event.kind === "stage:end")).toMatchObject([
        { kind: "stage:warning", stageId: "act", code: "outcome_unknown" },
        { kind: "stage:end", stageId: "act" },
      ]);
    });
  }
});
