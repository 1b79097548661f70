import { expect, test } from "vitest";
import { z } from "zod";
import { HeartbeatLoad } from "../../activities/execution/liveness.js";
import { ModelQueue, ModelQueueFull } from "../../activities/model-call/model-queue.js";
import { input, llmStage, openai, pipeline } from "../../src/index.js";

test("a busy worker lengthens default heartbeat timeouts, and always beats twice within one", () => {
  const ask = (id, options = {}) => llmStage(id, { model: openai("m"), prompt: "", ...options });
  const output = { usual: ask("usual"), own: ask("own", { heartbeatTimeout: "5s" }) };
  const p = pipeline("p", { version: "1", input: input(z.null()), output });
  const load = new HeartbeatLoad();
  const timeouts = () => load.fit(p).stages.map(({ timing }) => timing.heartbeat);

  expect(timeouts()).toEqual([3_000, 5_000]);
  load.executions = 1_000;
  expect(timeouts()).toEqual([30_000, 5_000]);
  expect([3_000, 30_000].map((timeout) => load.intervalMs(timeout))).toEqual([1_500, 15_000]);
});

test("calls queue in order, a resume waits for none, and the line has an end", async () => {
  const [slots, model, { signal }] = [new ModelQueue(), { name: "m", concurrency: 1 }, new AbortController()];
  const order = [];
  const first = await slots.acquire(model, signal);
  const waiting = Array.from({ length: 500 }, async (_, n) => {
    const release = await slots.acquire(model, new AbortController().signal);
    order.push(n);
    release();
  });
  await expect(slots.acquire(model, signal)).rejects.toBeInstanceOf(ModelQueueFull);

  const resumed = slots.occupy(model);
  first();
  await Promise.resolve();
  expect(order).toEqual([]);
  resumed();
  await Promise.all(waiting);
  expect(order).toEqual(waiting.map((_, n) => n));
});
