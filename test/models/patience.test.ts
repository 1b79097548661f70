import OpenAI from "openai";
import { ModelError, openai } from "restage";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { ReadPatience } from "../../src/models/openai/patience.js";
import { failure, gate, KEY, listen, never, serve } from "./providers.js";

const ask = { userMessage: "Hello" };
const chunks = ["One ", "two ", "three."];
const text = chunks.join("");
const isRead = ({ kind }) => kind === "poll" || kind === "stream";
const notFound = (request) => (isRead(request) ? { status: 404 } : undefined);
const refusals = (sim) => sim.requests.filter(({ status }) => status === 404).length;
const setUp = (options = {}) => serve({ make: (baseURL) => openai("gpt-5.4", { baseURL, apiKey: KEY, ...options }) });

/** Waits until reads have been refused again, after whatever the test has just changed. */
async function moreRefusals(sim) {
  const before = refusals(sim);
  await expect.poll(() => refusals(sim)).toBeGreaterThan(before + 2);
}

test("after a dropped stream and some 404s, the same response is streamed to its end", async () => {
  const { sim, model } = await setUp();
  const { callbacks, deltas } = listen();
  const rest = gate();
  sim.next({ chunks, hold: { afterChunks: 1, until: rest.opened } });
  const call = model.respond({ ...ask, ...callbacks });
  await expect.poll(() => deltas.length).toBe(1);
  sim.faults = { httpError: notFound };
  sim.dropConnections();
  await Promise.race([call, moreRefusals(sim)]);
  sim.faults = {};
  await expect.poll(() => sim.requests.some(({ kind, status }) => kind === "stream" && status === 200)).toBe(true);
  rest.open();
  expect((await call).output).toBe(text);
  expect([deltas, sim.ledger.length]).toEqual([chunks, 1]);
});

test("a watcher rides out 404s", async () => {
  const { sim, model } = await setUp();
  const { callbacks, deltas } = listen();
  sim.next({ chunks });
  const { rawResponseId } = await model.respond(ask);
  sim.faults = { httpError: (request) => (refusals(sim) < 3 ? notFound(request) : undefined) };
  await model.background.watch(rawResponseId, { ...callbacks, signal: new AbortController().signal });
  expect(deltas).toEqual(chunks);
});

test("404s are borne for 40 s from the first one, however long other reads have been failing", () => {
  vi.useFakeTimers({ toFake: ["Date"] });
  onTestFinished(() => void vi.useRealTimers());
  const patience = new ReadPatience(60_000);
  const givesUpAfter = (ms, code) => {
    vi.advanceTimersByTime(ms);
    return patience.givesUpOn(new ModelError(code, ""));
  };
  expect(givesUpAfter(0, "unavailable")).toBe(false);
  expect([59_000, 39_999, 1].map((ms) => givesUpAfter(ms, "response_lost"))).toEqual([false, false, true]);
});

test("a read that succeeds starts the wait again", async () => {
  const { sim, model } = await setUp({ mode: "poll", outageMs: 50 });
  const queue = gate();
  sim.next({ chunks, holdQueued: queue.opened });
  let reads = 0;
  sim.faults = { httpError: (request) => (isRead(request) && ++reads % 2 === 1 ? { status: 404 } : undefined) };
  const call = model.respond(ask);
  await Promise.race([call, moreRefusals(sim)]);
  queue.open();
  expect((await call).output).toBe(text);
});

test("a client whose replies a tracing library reads first still gives its answer", async () => {
  const { sim } = await setUp();
  const client = new OpenAI({ baseURL: sim.url, apiKey: KEY });
  const create = client.responses.create.bind(client.responses);
  const traced = vi.fn();
  vi.spyOn(client.responses, "create").mockImplementation((...args) => {
    const request = create(...args);
    void request.then(traced);
    return request;
  });
  sim.next({ chunks });
  expect((await openai("gpt-5.4", { client, mode: "sync" }).respond(ask)).output).toBe(text);
  expect(traced).toHaveBeenCalledOnce();
});

describe.each(["background-stream", "poll"])("in mode %s", (mode) => {
  test.each([true, false])("a response that stays missing is lost (the caller owns it: %s)", async (owned) => {
    const { sim, model } = await setUp({ mode, outageMs: 500 });
    sim.next({ chunks, hold: { afterChunks: 2, until: never } });
    sim.faults = { httpError: notFound, endEvery: 1 };
    const error = await failure(model.respond({ ...ask, ...(owned && listen().callbacks) }));
    const [{ id, cancelRequests }] = sim.ledger;
    expect(error).toMatchObject({ code: "response_lost", responseId: id, stillRunning: undefined });
    expect(cancelRequests).toBe(owned ? 0 : 1);
    expect(refusals(sim)).toBeGreaterThan(2);
  });

  test.each([undefined, "ignore"])("a queued response with output: null is followed (stream: %s)", async (stream) => {
    const { sim, model } = await setUp({ mode });
    const queue = gate();
    sim.faults = { nullOutput: true, restream: "refuse", stream, endEvery: 1 };
    sim.next({ chunks, holdQueued: queue.opened }, { holdQueued: never });
    const call = model.respond(ask);
    await expect.poll(() => sim.ledger.length).toBe(1);
    expect(await Promise.race([call, model.background.isReadable(sim.ledger[0].id)])).toBe(true);
    queue.open();
    expect((await call).output).toBe(text);

    const cancelled = model.respond({ ...ask, onResumable: (id) => void model.background.cancel(id) });
    expect(await failure(cancelled)).toMatchObject({ code: "response_lost" });
  });

  test("an aborted call whose id never comes ends after 25 s", async () => {
    const { sim, model } = await setUp({ mode });
    const stop = new AbortController();
    sim.next({ holdId: never });
    const ended = vi.fn();
    model.respond({ ...ask, signal: stop.signal }).catch(ended);
    await expect.poll(() => sim.ledger.length).toBe(1);
    vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout"] });
    stop.abort("stop");
    await vi.advanceTimersByTimeAsync(24_900);
    const endedEarly = ended.mock.calls.length > 0;
    await vi.advanceTimersByTimeAsync(100);
    vi.useRealTimers();
    expect(endedEarly).toBe(false);
    await expect.poll(() => ended.mock.calls, { timeout: 3000 }).toEqual([["stop"]]);
  });
});
