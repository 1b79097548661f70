import { input, pipeline, stage } from "restage";
import { expect } from "vitest";
import { z } from "zod";
import { test } from "../support/rig.js";

test("each run of a Temporal schedule is new work, with its own idempotency keys", async ({ rig }) => {
  const keys: string[] = [];
  const topic = input(z.string());
  const mail = stage("mail", {
    needs: { topic },
    run({ topic }, { idempotencyKey }) {
      if (keys.push(idempotencyKey) === 1) throw new Error("the first run fails");
      return topic;
    },
    retry: { maximumAttempts: 1 },
  });
  await rig.serve([pipeline("digest", { version: "1", input: topic, output: mail })]);

  const schedule = await rig.client.temporal.schedule.create({
    scheduleId: `digest-${rig.taskQueue}`,
    spec: { intervals: [{ every: "1s" }] },
    state: { remainingActions: 2 },
    policies: { overlap: "ALLOW_ALL" },
    action: {
      type: "startWorkflow",
      workflowType: "digest",
      taskQueue: rig.taskQueue,
      args: ["bees"],
      workflowTaskTimeout: "4s",
    },
  });
  try {
    const states = async () => (await rig.client.list()).map(({ state }) => state).sort();
    await expect.poll(states).toEqual(["completed", "failed"]);
    expect(keys).toHaveLength(2);
    expect(new Set(keys).size).toBe(2);
    const completed = (await rig.client.list()).find(({ state }) => state === "completed");
    expect((await rig.client.get(completed?.id ?? "").result()).output).toBe("bees");
  } finally {
    await schedule.delete();
  }
});
