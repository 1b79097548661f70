import OpenAI from "openai";
import { expect, test } from "vitest";
import { ask, backgroundStream, collect, deltas, gate, never, outline, simulatedOpenai } from "./simulated-openai.js";

const chunks = ["a", "b", "c", "d"];

test("an old response can be polled but not streamed", async () => {
  const { sim, openai } = await simulatedOpenai({ restreamWindowMs: 0 });
  await collect(openai.responses.create(backgroundStream));
  await expect(openai.responses.retrieve(sim.ledger[0].id, { stream: true })).rejects.toMatchObject({ status: 400 });
  expect((await openai.responses.retrieve(sim.ledger[0].id)).status).toBe("completed");
});

test("a resumed stream can be refused, empty, or only keepalives that count on their own", async () => {
  const { sim, openai } = await simulatedOpenai({ keepaliveMs: 5 });
  await collect(openai.responses.create(backgroundStream));
  const resume = () => openai.responses.retrieve(sim.ledger[0].id, { stream: true, starting_after: 5 });
  sim.faults.restream = "refuse";
  await expect(resume()).rejects.toMatchObject({ status: 400 });
  sim.faults.restream = "empty";
  expect(await collect(resume())).toEqual([]);
  sim.faults.restream = "keepalives";
  expect(await collect(resume(), (e) => e.sequence_number === 2)).toEqual(
    [0, 1, 2].map((sequence_number) => ({ type: "keepalive", sequence_number })),
  );
});

test("a stream that waits is sent keepalives, until its connection is dropped", async () => {
  const { sim, openai } = await simulatedOpenai({ keepaliveMs: 5, reply: { holdQueued: never } });
  const reading = collect(openai.responses.create(backgroundStream), ({ type }) => {
    if (type === "keepalive") sim.dropConnections();
    return false;
  });
  await expect(reading).rejects.toThrow(/terminated/);
  expect(sim.ledger[0].status).toBe("queued");
});

test("streams can end early or be cut, while the response completes", async () => {
  const { sim, openai } = await simulatedOpenai({ reply: { chunks } });
  sim.faults = { endEvery: 2 };
  expect((await collect(openai.responses.create(backgroundStream))).at(-1).delta).toBe("b");
  sim.faults = { dropEvery: 2 };
  await expect(collect(openai.responses.create(backgroundStream))).rejects.toThrow();
  expect(sim.ledger.map(({ text }) => text)).toEqual(["abcd", "abcd"]);
});

test("a request can be billed while its id is lost or late", async () => {
  const { sim, openai } = await simulatedOpenai();
  const { until, open } = gate();
  sim.next({ dropBeforeId: true }, { holdId: until });
  await expect(openai.responses.create(backgroundStream)).rejects.toBeInstanceOf(OpenAI.APIConnectionError);
  const late = collect(openai.responses.create(backgroundStream));
  await expect.poll(() => sim.ledger.map(({ status }) => status)).toEqual(["completed", "completed"]);
  expect(sim.requests[1].status).toBe(0);
  open();
  expect((await late)[0].response.id).toBe(sim.ledger[1].id);
});

test("an HTTP error carries its code and retry headers, and bills nothing", async () => {
  const { sim, openai } = await simulatedOpenai();
  sim.next(
    { httpError: { status: 429, retryAfterMs: 250, retryAfter: 1 } },
    { httpError: { status: 429, code: "insufficient_quota" } },
  );
  const error = await openai.responses.create(ask).catch((e) => e);
  expect(error.code).toBe("rate_limit_exceeded");
  expect([error.headers.get("retry-after-ms"), error.headers.get("retry-after")]).toEqual(["250", "1"]);
  await expect(openai.responses.create(ask)).rejects.toMatchObject({ type: "insufficient_quota" });
  expect(sim.ledger).toEqual([]);
  sim.faults.httpError = ({ kind }) => (kind === "poll" ? { status: 503 } : undefined);
  const { id } = await openai.responses.create(ask);
  await expect(openai.responses.retrieve(id)).rejects.toMatchObject({ status: 503 });
});

test("an error inside a stream has no status, and the response is failed", async () => {
  const { sim, openai } = await simulatedOpenai({
    reply: { chunks, streamError: { code: "rate_limit_exceeded", afterChunks: 3 } },
  });
  await expect(collect(openai.responses.create(backgroundStream))).rejects.toMatchObject({
    status: undefined,
    code: "rate_limit_exceeded",
  });
  const [{ id, text }] = sim.ledger;
  expect(text).toBe("abc");
  const last = await collect(openai.responses.retrieve(id, { stream: true, starting_after: 8 }));
  expect(last).toMatchObject([{ type: "response.failed", response: { error: { code: "rate_limit_exceeded" } } }]);
});

test("it can play a server that refuses or ignores `background`, `store` or `stream`", async () => {
  const { sim, openai } = await simulatedOpenai();
  for (const param of ["background", "store"]) {
    sim.faults = { [param]: "refuse" };
    await expect(openai.responses.create({ ...ask, [param]: true })).rejects.toMatchObject({ status: 400, param });
    sim.faults = { [param]: "ignore" };
    const events = await collect(openai.responses.create({ ...ask, stream: true, [param]: true }));
    expect(events[0].response[param]).toBe(false);
    expect(outline(events)).not.toContain("queued");
  }
  sim.faults = { stream: "ignore" };
  expect(deltas(await collect(openai.responses.create({ ...ask, stream: true })))).toEqual([]);
});

test("a missing or wrong key gets 401", async () => {
  const { sim, openai } = await simulatedOpenai({ apiKey: "another-key" });
  await expect(openai.responses.create(ask)).rejects.toMatchObject({ status: 401, code: "invalid_api_key" });
  expect((await fetch(`${sim.url}/responses`, { method: "POST", body: "{}" })).status).toBe(401);
  expect((await openai.withOptions({ apiKey: "another-key" }).responses.create(ask)).status).toBe("completed");
});

test.each([
  ["metadata", Object.fromEntries(Array.from({ length: 17 }, (_, i) => [i, "v"]))],
  ["metadata", { ["k".repeat(65)]: "v" }],
  ["metadata", { k: "v".repeat(513) }],
  ["max_output_tokens", 15],
  ["model", undefined],
  ["input", [{ type: "function_call_output", call_id: "call_1", output: "x" }]],
  ["input", [{ type: "function_call", call_id: "call_1", name: "f", arguments: "{}" }]],
])("a bad %s gets a 400 that names it (%#)", async (param, value) => {
  const { sim, openai } = await simulatedOpenai();
  await expect(openai.responses.create({ ...ask, [param]: value })).rejects.toMatchObject({
    status: 400,
    param: expect.stringContaining(param),
  });
  expect(sim.ledger).toEqual([]);
});

test("a responder that throws fails the request with its message, in a way that is not retried", async () => {
  const { openai } = await simulatedOpenai({ reply: () => Promise.reject(new Error("no script for this")) });
  await expect(openai.responses.create(ask)).rejects.toThrow(/400 .*no script for this/);
});
