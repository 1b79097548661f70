import type { Run } from "restage/client";
import { expect } from "vitest";
import { collect, deltas, ofKind, until, watch } from "../support/watch.js";
import { answerTo, type Case, timesAndKeys } from "./deployment.js";

const ONCE = [1, 1];
const TWICE_UNDER_ONE_KEY = [2, 1];

const refunded = (id: string) => answerTo(`${id} assist, refund 1 done, refund 2 done, refund 3 done`);
const refunds = (id: string, second = ONCE) => ({
  [`${id} refund 1`]: ONCE,
  [`${id} refund 2`]: second,
  [`${id} refund 3`]: ONCE,
});

async function untilWaiting(run: Run, approvalId: string) {
  await until(async () => (await run.status()).waiting.length > 0);
  expect((await run.status()).waiting.map((each) => each.approvalId)).toEqual([approvalId]);
}

/** `prefix` is the path of the child that asks. */
function atToolApproval(pipeline: string, id: string, prefix: string): Case {
  return async (old) => {
    const run = await old.client.start(pipeline, { id }, { id });
    await untilWaiting(run, `${prefix}assist#1.2`);
    await watch(run.events()).sees("stage:tool-result");

    return async ({ client, effects, billed }) => {
      const run = client.get(id);
      // The second is first asked by today's worker.
      for (const approvalId of [`${prefix}assist#1.2`, `${prefix}assist#2.1`]) {
        await untilWaiting(run, approvalId);
        await run.answer(approvalId, true);
      }

      expect((await run.result()).output).toBe(refunded(id));
      expect(timesAndKeys(effects(id))).toEqual(refunds(id));
      expect(billed(id)).toHaveLength(3);
    };
  };
}

export const openRuns: Record<string, Case> = {
  async "in mid-answer, it reads the same response"(old) {
    const id = "mid-answer";
    old.hold(`${id} quote`, 1);
    const run = await old.client.start("order", { id }, { id, live: true });
    await watch(run.events()).sees("stage:llm-text-delta");

    return async ({ client, effects, billed }) => {
      const { output } = await client.get(id).result();
      const events = await collect(client.get(id).events());

      expect(output).toEqual({ quote: answerTo(`${id} quote`), charge: "charge done" });
      expect(deltas(events).join("")).toBe(answerTo(`${id} quote`));
      expect(ofKind(events, "stage:llm-resumed")).not.toEqual([]);
      expect(billed(id)).toMatchObject([{ status: "completed", cancelRequests: 0 }]);
      expect(timesAndKeys(effects(id))).toEqual({ [`${id} charge`]: ONCE });
    };
  },

  async "in a running tool, it runs that one again under its key"(old) {
    const id = "in-tool";
    const run = await old.client.start("agent", { id, trouble: "hangs", at: "refund 2" }, { id });
    await watch(run.events()).sees("stage:tool-result");
    await until(() => old.effects(id).length === 2);

    return async ({ client, effects, billed }) => {
      expect((await client.get(id).result()).output).toBe(refunded(id));
      expect(timesAndKeys(effects(id))).toEqual(refunds(id, TWICE_UNDER_ONE_KEY));
      expect(new Set(effects(id).map(({ key }) => key)).size).toBe(3);
      expect(billed(id)).toHaveLength(3);
    };
  },

  async "in a call of cachedTools, it runs that again under its key"(old) {
    const id = "cached-tool";
    const toolCalls = [{ name: "notify", args: { id, trouble: "hangs", at: "notify" } }];
    await old.client.start("chat", { query: `${id} chat`, toolCalls }, { id });
    await until(() => old.effects(id).length === 1);

    return async ({ client, effects }) => {
      await client.get(id).result();
      expect(timesAndKeys(effects(id))).toEqual({ [`${id} notify`]: TWICE_UNDER_ONE_KEY });
    };
  },

  async "in a later round of a tool loop, it repeats no round and no tool"(old) {
    const id = "later-round";
    old.hold(`${id} assist`, 3);
    const run = await old.client.start("agent", { id }, { id, live: true });
    await watch(run.events()).sees("stage:llm-text-delta");

    return async ({ client, effects, billed }) => {
      expect((await client.get(id).result()).output).toBe(refunded(id));
      expect(timesAndKeys(effects(id))).toEqual(refunds(id));
      expect(billed(id).map(({ status }) => status)).toEqual(["completed", "completed", "completed"]);
    };
  },

  async "in a map, it keeps the finished item, goes on with the running one and starts the last"(old) {
    const id = "in-map";
    await old.client.start("orders", { id, trouble: "hangs", at: "charge" }, { id });
    await until(() => old.effects(id).length === 2);

    return async ({ client, effects, billed }) => {
      const { output } = await client.get(id).result();

      expect(output).toEqual(
        ["a", "b", "c"].map((item) => ({ quote: answerTo(`${id}.${item} quote`), charge: "charge done" })),
      );
      expect(timesAndKeys(effects(id))).toEqual({
        [`${id}.a charge`]: ONCE,
        [`${id}.b charge`]: TWICE_UNDER_ONE_KEY,
        [`${id}.c charge`]: ONCE,
      });
      expect(new Set(effects(id).map(({ key }) => key)).size).toBe(3);
      expect(billed(id)).toHaveLength(3);
    };
  },

  async "at a stage's approval, it takes the answer under the id that was given out"(old) {
    const id = "at-approval";
    await untilWaiting(await old.client.start("limited", { id }, { id }), "limit");

    return async ({ client, effects, billed }) => {
      const run = client.get(id);
      await untilWaiting(run, "limit");
      await expect(run.answer("limit", "lots")).rejects.toMatchObject({ code: "invalid_answer" });
      await run.answer("limit", 50);

      expect((await run.result()).output).toEqual({ limit: 50, charge: "charge done" });
      expect(timesAndKeys(effects(id))).toEqual({ [`${id} charge`]: ONCE });
      expect(billed(id)).toHaveLength(1);
    };
  },

  "at a tool's approval, it keeps the ids of that release": atToolApproval("careful", "at-tool-approval", ""),
  "at a tool's approval in a child, it does the same": atToolApproval("outer", "in-child", "inner/"),
};
