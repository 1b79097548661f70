import { expect, test } from "vitest";
import { HeartbeatLoad } from "../../activities/execution/liveness.js";
import { ModelQueue, ModelQueueFull } from "../../activities/model-call/model-queue.js";

test("a busy worker spaces its heartbeats out, and always beats twice within a timeout", () => {
  const load = new HeartbeatLoad();
  const intervals = () => [3_000, 30_000].map((timeout) => load.intervalMs(timeout));

  expect(intervals()).toEqual([1_000, 1_000]);
  load.executions = 1_000;
  expect(intervals()).toEqual([1_500, 15_000]);
});

test("calls queue in order, a resume waits for none, and the line has an end", async () => {
  const [slots, model, { signal }] = [new ModelQueue(), { name: "m", concurrency: 1 }, new AbortController()];
  const order = [];
  const first = await slots.acquire(model, undefined, signal);
  const waiting = Array.from({ length: 500 }, async (_, n) => {
    const release = await slots.acquire(model, undefined, new AbortController().signal);
    order.push(n);
    release();
  });
  await expect(slots.acquire(model, undefined, signal)).rejects.toBeInstanceOf(ModelQueueFull);

  const resumed = slots.occupy(model, undefined);
  first();
  await Promise.resolve();
  expect(order).toEqual([]);
  resumed();
  await Promise.all(waiting);
  expect(order).toEqual(waiting.map((_, n) => n));
});
