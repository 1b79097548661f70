import { expect, test } from "vitest";
import { ask, backgroundStream, collect, deltas, gate, never, outline, simulatedOpenai } from "./simulated-openai.js";

const chunks = ["a", "b", "c", "d"];

test("a background stream has the API's events in order, and replays the same from any cursor", async () => {
  const { sim, openai } = await simulatedOpenai({ reply: { chunks } });
  const events = await collect(openai.responses.create(backgroundStream));
  expect(outline(events).join(" ")).toBe(
    "created queued in_progress output_item.added content_part.added output_text.delta output_text.done " +
      "content_part.done output_item.done completed",
  );
  expect(events.map((e) => e.sequence_number)).toEqual([...events.keys()]);
  expect(events[0].response).toMatchObject({ status: "queued", background: true, output: [], usage: null });
  for (const starting_after of events.keys()) {
    const replay = await collect(openai.responses.retrieve(sim.ledger[0].id, { stream: true, starting_after }));
    expect(replay).toEqual(events.slice(starting_after + 1));
  }
  expect(sim.ledger).toMatchObject([{ status: "completed", text: "abcd", chunks, usage: { input: 5, output: 1 } }]);
  expect(sim.ledger[0].chunkTimes).toHaveLength(4);
});

test("a background response outlives its connection, and shows nothing while pending", async () => {
  const { until, open } = gate();
  const { sim, openai } = await simulatedOpenai({ reply: { chunks, hold: { afterChunks: 2, until } } });
  const first = await collect(openai.responses.create(backgroundStream), (e) => e.delta === "b");
  const { id } = sim.ledger[0];
  expect(await openai.responses.retrieve(id)).toMatchObject({ status: "in_progress", output: [], usage: null });
  const rest = await openai.responses.retrieve(id, { stream: true, starting_after: first.at(-1).sequence_number });
  open();
  expect(deltas(await collect(rest))).toEqual(["c", "d"]);
  expect(sim.requests.map((r) => [r.kind, r.status, r.responseId])).toEqual(
    ["create", "poll", "stream"].map((kind) => [kind, 200, id]),
  );
});

test("a foreground response stops when its caller leaves", async () => {
  const { sim, openai } = await simulatedOpenai({ reply: { chunks, hold: { afterChunks: 2, until: never } } });
  await collect(openai.responses.create({ ...ask, stream: true }), (e) => e.delta === "b");
  await expect.poll(() => sim.ledger[0].status).toBe("cancelled");
  expect(sim.ledger[0].text).toBe("ab");
  await expect(openai.responses.cancel(sim.ledger[0].id)).rejects.toThrow(/Only a background/);
});

test("a polled response stays queued as long as it is held, and cannot be streamed", async () => {
  const { until, open } = gate();
  const { openai } = await simulatedOpenai({ reply: { text: "Done.", holdQueued: until }, chunkDelayMs: 1 });
  const { id } = await openai.responses.create({ ...ask, background: true });
  expect((await openai.responses.retrieve(id)).status).toBe("queued");
  await expect(openai.responses.retrieve(id, { stream: true })).rejects.toMatchObject({ status: 400 });
  open();
  await expect.poll(async () => (await openai.responses.retrieve(id)).output_text).toBe("Done.");
  await expect(openai.responses.cancel(id)).rejects.toMatchObject({ status: 400 });
});

test("a cancel is repeatable, ends streams with no event, and hides usage that the ledger still bills", async () => {
  const { sim, openai } = await simulatedOpenai({ reply: { chunks, hold: { afterChunks: 2, until: never } } });
  const stream = await openai.responses.create(backgroundStream);
  const { id } = sim.ledger[0];
  await openai.responses.cancel(id);
  expect(await openai.responses.cancel(id)).toMatchObject({ status: "cancelled", usage: null, output: [] });
  expect((await collect(stream)).at(-1).delta).toBe("b");
  expect(sim.ledger[0]).toMatchObject({ cancelRequests: 2, usage: { output: 1 } });
});

test("a cancel can lag", async () => {
  const { sim, openai } = await simulatedOpenai({ reply: { holdQueued: never } });
  sim.faults = { cancelLagMs: 20 };
  const { id } = await openai.responses.create({ ...ask, background: true });
  expect((await openai.responses.cancel(id)).status).toBe("queued");
  await expect.poll(() => sim.ledger[0].status).toBe("cancelled");
});

test("a response that is forgotten, not stored or expired gives 404 with no code", async () => {
  const { sim, openai } = await simulatedOpenai({ unstoredTtlMs: 0 });
  sim.forget((await openai.responses.create(ask)).id);
  await openai.responses.create({ ...ask, store: false });
  await openai.responses.create({ ...ask, store: false, background: true });
  expect(sim.ledger).toHaveLength(3);
  for (const { id } of sim.ledger) {
    await expect(openai.responses.retrieve(id)).rejects.toMatchObject({ status: 404, code: null });
    await expect(openai.responses.create({ ...ask, previous_response_id: id })).rejects.toMatchObject({
      status: 400,
      code: "previous_response_not_found",
    });
  }
});

test("`keep` drops the oldest finished responses, and never a running one", async () => {
  const { sim, openai } = await simulatedOpenai({ keep: 2 });
  sim.next({ holdQueued: never });
  const ids = [];
  for (let i = 0; i < 5; i++) ids.push((await openai.responses.create({ ...ask, background: true })).id);
  expect(sim.ledger.map(({ id }) => id)).toEqual([ids[0], ids[3], ids[4]]);
  expect(sim.requests).toHaveLength(2);
  await expect(openai.responses.retrieve(ids[1])).rejects.toMatchObject({ status: 404 });
});
