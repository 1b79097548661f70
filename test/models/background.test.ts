import { openai } from "restage";
import { describe, expect, test } from "vitest";
import { failure, gate, KEY, listen, never, PROVIDERS, serve } from "./providers.js";

const ask = { userMessage: "Hello" };
const chunks = ["One ", "two ", "three ", "four ", "five."];
const text = chunks.join("");
const count = (sim, kind) => sim.requests.filter((request) => request.kind === kind).length;

/** Starts a response and walks away from it, as a worker that shuts down does. It pauses until `finish`. */
async function leaveRunning({ sim, model }, reply = {}, request = {}) {
  const { open: finish, opened } = gate();
  const stop = new AbortController();
  sim.next({ chunks, hold: { afterChunks: 2, until: opened }, ...reply });
  const call = model.respond({ ...ask, ...request, signal: stop.signal, onResumable: () => stop.abort("left") });
  await expect(call).rejects.toBe("left");
  return { id: sim.ledger.at(-1).id, finish };
}

async function watched(model, id, signal = new AbortController().signal) {
  const deltas = [];
  await model.background.watch(id, { signal, onTextDelta: (delta) => deltas.push(delta) });
  return deltas;
}

describe.each(PROVIDERS.filter(({ resumable }) => resumable))("$name", (provider) => {
  test("a resume gets the whole answer and creates nothing", async () => {
    const { sim, model } = await serve(provider);
    const { id, finish } = await leaveRunning({ sim, model });
    const { callbacks, deltas, created, resumable } = listen();
    const call = model.respond({ ...ask, ...callbacks, resumeResponseId: id });
    finish();
    expect(await call).toMatchObject({ output: text, rawResponseId: id });
    expect([deltas, created, resumable]).toEqual([provider.streams ? chunks : [], [], []]);
    expect([count(sim, "create"), count(sim, "cancel")]).toEqual([1, 0]);
  });

  test.each([true, false])("an abort before the id waits for it (the caller owns it: %s)", async (owned) => {
    const { sim, model } = await serve(provider);
    const { callbacks, resumable } = listen();
    const id = gate();
    const stop = new AbortController();
    sim.next({ holdId: id.opened, holdQueued: never });
    const call = model.respond({ ...ask, signal: stop.signal, ...(owned && callbacks) });
    await expect.poll(() => sim.ledger.length).toBe(1);
    stop.abort("stop");
    id.open();
    await expect(call).rejects.toBe("stop");
    expect(resumable).toEqual(owned ? [sim.ledger[0].id] : []);
    expect(sim.ledger[0].cancelRequests).toBe(owned ? 0 : 1);
  });

  test("a socket that dies before the id is a billed failure, and is not sent again", async () => {
    const { sim, model } = await serve(provider);
    sim.next({ dropBeforeId: true });
    expect(await failure(model.respond(ask))).toMatchObject({ code: "transient", billed: true });
    expect(sim.ledger).toHaveLength(1);
  });

  test.each([{ background: "refuse" }, { background: "ignore" }, { store: "refuse" }])(
    "a server with %j gets an error that names the mode to use",
    async (faults) => {
      const { sim, model } = await serve(provider);
      const { callbacks, resumable } = listen();
      sim.faults = faults;
      const error = await failure(model.respond({ ...ask, ...callbacks }));
      expect(error).toMatchObject({ code: "background_unsupported", billed: faults.background === "ignore" });
      expect(error.message).toContain('mode: "stream"');
      expect(resumable).toEqual([]);
    },
  );

  test("a response that is cancelled from outside is lost; cancelling one that has ended or is gone is fine", async () => {
    const { sim, model } = await serve(provider);
    const { id } = await leaveRunning({ sim, model });
    const call = failure(model.respond({ resumeResponseId: id }));
    await model.background.cancel(id);
    expect(await call).toMatchObject({ code: "response_lost", retryable: true, stillRunning: undefined });
    await model.background.cancel((await model.respond(ask)).rawResponseId);
    sim.forget(id);
    await model.background.cancel(id);
  });

  test("failing reads are ridden out", async () => {
    const { sim, model } = await serve(provider);
    const { id, finish } = await leaveRunning({ sim, model });
    const statuses = [500, 429, 503, 502];
    sim.faults = { httpError: () => (statuses.length > 0 ? { status: statuses.shift() } : undefined) };
    finish();
    expect((await model.respond({ resumeResponseId: id })).output).toBe(text);
    expect([statuses, sim.ledger.length]).toEqual([[], 1]);
  });

  test.each([
    [503, "unavailable"],
    [401, "authentication"],
  ])("when reads keep getting %i, the error says that the response is still running", async (status, code) => {
    const { sim, model } = await serve(provider);
    const { id } = await leaveRunning({ sim, model });
    const mode = provider.streams ? "background-stream" : "poll";
    const impatient = openai("gpt-5.4", { mode, baseURL: sim.url, apiKey: KEY, outageMs: 200 });
    sim.faults = { httpError: () => ({ status, message: `Refused ${KEY}` }) };
    const error = await failure(impatient.respond({ resumeResponseId: id }));
    expect(error).toMatchObject({ code, stillRunning: true, responseId: id, billed: true });
    expect(count(sim, "cancel")).toBe(0);
    expect((await failure(model.background.cancel(id))).message).not.toContain(KEY);
  });

  test("a quota error in place of any output is not billed", async () => {
    const { sim, model } = await serve(provider);
    sim.next({ streamError: { code: "insufficient_quota" } });
    expect(await failure(model.respond(ask))).toMatchObject({ code: "quota", billed: false, stillRunning: undefined });
  });
});

describe("background-stream", () => {
  test.each(["dropEvery", "endEvery"])("with %s chunk, a call and a watcher get each chunk once", async (fault) => {
    const { sim, model } = await serve(undefined, { keepaliveMs: 2 });
    const { callbacks, deltas } = listen();
    sim.faults = { [fault]: 1 };
    sim.next({ chunks, chunkDelayMs: 10 });
    const { rawResponseId } = await model.respond({ ...ask, ...callbacks });
    expect(deltas).toEqual(chunks);
    expect(await watched(model, rawResponseId)).toEqual(chunks);
    expect(sim.ledger).toHaveLength(1);
  });

  test.each(["refuse", "empty", "keepalives", "silent"])(
    "when a new stream is %s, polling brings the missing text as one chunk",
    async (restream) => {
      const { sim, model } = await serve(undefined, { keepaliveMs: 20 });
      const { id, finish } = await leaveRunning({ sim, model });
      const { callbacks, deltas } = listen();
      const call = model.respond({ ...callbacks, resumeResponseId: id });
      await expect.poll(() => deltas.length).toBe(2);
      sim.faults = { restream };
      sim.dropConnections();
      finish();
      expect((await call).output).toBe(text);
      expect(deltas).toEqual(["One ", "two ", "three four five."]);
      expect(sim.ledger).toHaveLength(1);
    },
  );

  test("a refused poll does not end the stream that created the response", async () => {
    const { sim, model } = await serve();
    const queue = gate();
    sim.next({ chunks, holdQueued: queue.opened });
    const call = model.respond(ask);
    await expect.poll(() => sim.ledger.length).toBe(1);
    sim.faults = { httpError: () => ({ status: 404 }) };
    // A second poll shows that the first one's refusal was read.
    await expect.poll(() => count(sim, "poll")).toBe(2);
    queue.open();
    expect((await call).output).toBe(text);
    expect([count(sim, "create"), count(sim, "cancel")]).toEqual([1, 0]);
  });

  test("a stream that is silent while the response is queued stays in use", async () => {
    const { sim, model } = await serve();
    const queue = gate();
    const { id, finish } = await leaveRunning({ sim, model }, { holdQueued: queue.opened });
    const { callbacks, deltas } = listen();
    const call = model.respond({ ...callbacks, resumeResponseId: id });
    await expect.poll(() => sim.requests.some(({ kind, status }) => kind === "poll" && status === 200)).toBe(true);
    queue.open();
    finish();
    await call;
    expect([deltas, count(sim, "stream")]).toEqual([chunks, 1]);
  });

  test.each([
    [[], text],
    [[{ type: "web_search" }], `Looking. ${text}`],
  ])("with tools %j, stream, watcher and poll show the same commentary", async (tools, shown) => {
    const { sim, model } = await serve();
    const [streamed, polled] = [listen(), listen()];
    sim.next({ commentary: "Looking. ", chunks });
    const { output, rawResponseId: id } = await model.respond({ ...ask, tools, ...streamed.callbacks });
    expect([output, streamed.deltas.join(""), (await watched(model, id)).join("")]).toEqual([text, shown, shown]);
    sim.faults = { restream: "refuse" };
    await model.respond({ ...polled.callbacks, resumeResponseId: id });
    expect(polled.deltas).toEqual([shown]);
  });

  test("a watcher ends quietly on an abort, a refusal or a lost response, and never polls or cancels", async () => {
    const { sim, model } = await serve();
    const { id } = await leaveRunning({ sim, model });
    const stop = new AbortController();
    await model.background.watch(id, { signal: stop.signal, onTextDelta: () => stop.abort() });
    const impatient = openai("gpt-5.4", { baseURL: sim.url, apiKey: KEY, outageMs: 0 });
    expect(await watched(impatient, "resp_unknown")).toEqual([]);
    sim.faults = { restream: "refuse" };
    expect(await watched(model, id)).toEqual([]);
    expect(sim.requests.map(({ kind }) => kind)).toEqual(["create", "stream", "stream", "stream"]);
  });
});
