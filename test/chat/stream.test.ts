import { openai } from "restage";
import { chatPipeline, chatStage, rules } from "restage/chat";
import { expect, vi } from "vitest";
import { chatbot } from "../../examples/chatbot.js";
import { test } from "../support/rig.js";
import { collect, latch, numbered, until } from "../support/watch.js";

const small = openai("gpt-5.4-mini");
const guard = chatStage("guard", ({ query }) => {
  if (query === "forbidden") throw new Error("not allowed");
});
const chat = chatPipeline("chat", {
  version: "1",
  model: openai("gpt-5.4"),
  retry: { initialInterval: 1 },
  stages: [rules([{ name: "ping", match: /^ping$/, answer: "pong" }]), guard],
  router: { models: [small], route: () => ({ model: small }) },
});
const chunks = numbered(10);
const query = "Hello";

/** Reads a stream in the background. */
function read(stream) {
  const deltas = [];
  const ended = (async () => {
    for await (const delta of stream) deltas.push(delta);
  })().catch((error) => error);
  return { deltas, ended, text: () => deltas.map(({ text }) => text).join("") };
}

test("deltas come as the model writes, name the routed model and add up to the content; the last has usage", async ({
  rig,
}) => {
  await rig.serve([chat]);
  const hold = latch();
  rig.sim.next({ chunks, hold: { afterChunks: 5, until: hold } });
  const { deltas, ended, text } = read(rig.client.stream(chat, { query }, { id: rig.taskQueue }));
  await until(() => deltas.length >= 4);
  hold.release();
  expect(await ended).toBeUndefined();

  const { output } = await rig.client.get(rig.taskQueue, chat).result();
  expect([text(), output.content]).toEqual([chunks.join(""), chunks.join("")]);
  expect(new Set(deltas.map(({ modelUsed }) => modelUsed))).toEqual(new Set(["gpt-5.4-mini"]));
  expect(deltas.map(({ usage }) => usage)).toEqual([...Array(deltas.length - 1), output.usage]);
});

test("a short circuit gives exactly one delta", async ({ rig }) => {
  await rig.serve([chat]);
  expect(await collect(rig.client.stream(chat, { query: "ping" }))).toEqual([
    { text: "pong", modelUsed: "short_circuit", usage: { input: 0, output: 0 } },
  ]);
});

test("a model that cannot stream gives exactly one delta", async ({ rig }) => {
  const usage = { input: 1, output: 2 };
  const model = { respond: async () => ({ output: "All at once", tokenUsage: usage }) };
  const whole = chatPipeline("whole", { version: "1", model });
  await rig.serve([whole]);
  expect(await collect(rig.client.stream(whole, { query }))).toEqual([
    { text: "All at once", modelUsed: "unnamed_client", usage },
  ]);
});

test("a failure before any text rejects, whether a stage's or the model's", async ({ rig }) => {
  await rig.serve([chat]);
  const first = (input) => rig.client.stream(chat, input)[Symbol.asyncIterator]().next();
  await expect(first({ query: "forbidden" })).rejects.toMatchObject({ name: "StageError", stage: "guard" });
  rig.sim.next({ httpError: { status: 401 } });
  await expect(first({ query })).rejects.toMatchObject({ name: "StageError", code: "authentication" });
});

test("a failure after some text ends the sequence with the error", async ({ rig }) => {
  await rig.serve([chat]);
  rig.sim.next({ chunks, incomplete: "content_filter" });
  const { ended, text } = read(rig.client.stream(chat, { query }));
  expect(await ended).toMatchObject({ stage: "chat:model", code: "content_filter" });
  expect(text()).toBe(chunks.join(""));
});

test.for([false, true])(
  "a new attempt after shown text throws, unless restarts are handled (%s)",
  async (handled, { rig }) => {
    await rig.serve([chat]);
    const hold = latch();
    const streamError = { code: "server_error", afterChunks: 6 };
    rig.sim.next({ chunks, streamError, hold: { afterChunks: 5, until: hold } }, { chunks: ["Second ", "try"] });
    const onRestart = vi.fn(() => deltas.splice(0));
    const { deltas, ended, text } = read(rig.client.stream(chat, { query }, handled ? { onRestart } : {}));
    await until(() => deltas.length > 0);
    hold.release();
    if (handled) {
      expect([await ended, text(), onRestart.mock.calls.length]).toEqual([undefined, "Second try", 1]);
    } else {
      expect((await ended).message).toMatch(/onRestart/);
      expect(text()).not.toContain("Second");
    }
  },
);

test("leaving the loop cancels nothing", async ({ rig }) => {
  await rig.serve([chat]);
  const hold = latch();
  rig.sim.next({ chunks, hold: { afterChunks: 5, until: hold } });
  for await (const _ of rig.client.stream(chat, { query }, { id: rig.taskQueue })) break;
  hold.release();
  expect((await rig.client.get(rig.taskQueue, chat).result()).output.content).toBe(chunks.join(""));
  expect(rig.sim.ledger).toMatchObject([{ status: "completed", cancelRequests: 0 }]);
});

test("the example chatbot's turn survives a killed worker: one search, one response, every word once", {
  timeout: 180_000,
}, async ({ rig }) => {
  const file = new URL("../../examples/chatbot.ts", import.meta.url);
  const worker = await rig.spawn(file);
  rig.useSimulatorHere();
  const hold = latch();
  rig.sim.next({ chunks, hold: { afterChunks: 5, until: hold } });
  const id = rig.taskQueue;
  const { deltas, ended, text } = read(rig.client.stream(chatbot, { query: "How long do refunds take?" }, { id }));
  await until(() => deltas.length > 0);
  const embeddings = () => rig.sim.requests.filter(({ kind }) => kind === "embeddings").length;
  const before = embeddings();

  await worker.kill();
  await rig.spawn(file);
  hold.release();
  expect([await ended, text()]).toEqual([undefined, chunks.join("")]);
  expect(rig.sim.ledger.map(({ model }) => model)).toEqual(["gpt-5.4-mini"]);
  expect(JSON.stringify(rig.sim.ledger[0].request.body)).toContain("Five working days");
  expect(embeddings()).toBe(before);
  expect((await rig.client.get(id, chatbot).result()).output.metadata["retrieve.sources"]).toEqual(["refunds.md"]);
});

test("the example chatbot looks up an order only for the customer who owns it", async ({ rig }) => {
  await rig.serve([chatbot]);
  for (const customer of ["c1", "c2"]) {
    await collect(rig.client.stream(chatbot, { query: "Where is #1001?", metadata: { customer } }));
  }
  expect(rig.sim.ledger.map(({ request }) => JSON.stringify(request.body).includes("shipped"))).toEqual([true, false]);
});
