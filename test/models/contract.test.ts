import { getEventListeners } from "node:events";
import { inspect } from "node:util";
import { StageError } from "restage";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { freePort } from "../../src/testing/free-port.js";
import { failure, gate, KEY, listen, never, PROVIDERS, serve } from "./providers.js";

const ask = { userMessage: "Hello" };
const city = z.object({ city: z.string(), days: z.number().optional() });
const weather = (run) => ({ type: "function", name: "weather", description: "The weather.", input: city, run });
const callFor = (city) => ({ name: "weather", arguments: { city, days: null } });

describe.each(PROVIDERS)("$name", (provider) => {
  test("answers with one request, and calls just the callbacks that its mode promises", async () => {
    const { sim, model } = await serve(provider);
    const { callbacks, deltas, created, resumable } = listen();
    const { signal } = new AbortController();
    const chunks = ["One ", "two ", "three."];
    sim.next({ chunks });
    const response = await model.respond({ ...ask, systemPrompt: "Count.", ...callbacks, signal });

    const [{ id, usage, request }] = sim.ledger;
    expect(sim.ledger).toHaveLength(1);
    expect(JSON.stringify(request.body)).toMatch(/Count\./);
    expect(response.output).toBe("One two three.");
    expect(deltas).toEqual(provider.textOnly ? [response.output] : provider.streams ? chunks : []);
    expect(created).toEqual(provider.earlyId ? [id] : []);
    expect(resumable).toEqual(provider.resumable ? [id] : []);
    expect(response.rawResponseId).toBe(provider.ids ? id : undefined);
    expect(Boolean(model.background)).toBe(Boolean(provider.resumable));
    expect(response.tokenUsage).toEqual(
      provider.textOnly ? undefined : expect.objectContaining({ input: usage.input, output: usage.output }),
    );
    expect(getEventListeners(signal, "abort")).toEqual([]);
  });

  test("decodes a structured answer, and transforms it once", async () => {
    const { sim, model } = await serve(provider);
    sim.next({ json: { n: 2, note: null } });
    const outputSchema = z.object({ n: z.number().transform((n) => n * 10), note: z.string().optional() });
    const { output, rawOutput } = await model.respond({ ...ask, outputSchema });
    expect(output).toStrictEqual({ n: 20 });
    expect(rawOutput).toStrictEqual({ n: 2 });
  });

  test("rejects an answer that fails the schema or is not JSON, and does not ask again", async () => {
    const { sim, model } = await serve(provider);
    sim.next({ json: { city: 7 } }, { text: "Paris" });
    const wrong = await failure(model.respond({ ...ask, outputSchema: city }));
    expect(wrong).toMatchObject({ code: "schema_validation", retryable: true, rawOutput: { city: 7 } });
    expect(wrong.message).toMatch(/^city: expected/);
    expect(await failure(model.respond({ ...ask, outputSchema: city }))).toMatchObject({ rawOutput: "Paris" });
    expect(sim.ledger).toHaveLength(2);
  });

  test("an abort stops the provider too, and rejects with its reason", async () => {
    const { sim, model } = await serve(provider);
    const stop = new AbortController();
    sim.next({ chunks: ["a", "b"], hold: { afterChunks: 1, until: never } });
    const call = model.respond({ ...ask, signal: stop.signal });
    await expect.poll(() => sim.ledger.length).toBe(1);
    stop.abort(new Error("enough"));
    await expect(call).rejects.toBe(stop.signal.reason);
    await expect.poll(() => sim.ledger[0].status).toBe("cancelled");
  });

  test("sends nothing for a request that is aborted or malformed", async () => {
    const { sim, model } = await serve(provider);
    await expect(model.respond({ ...ask, signal: AbortSignal.abort("no") })).rejects.toBe("no");
    for (const request of [
      {},
      { ...ask, maxOutputTokens: 0 },
      { ...ask, tools: [weather(), weather()] },
      { ...ask, outputSchema: z.object({ when: z.date() }) },
      { messages: [{ role: "user", content: [{ type: "image", url: "photo.png" }] }] },
      ...(provider.resumable ? [] : [{ ...ask, resumeResponseId: "resp_1" }]),
    ]) {
      expect(await failure(model.respond(request))).toMatchObject({ code: "invalid_request", billed: false });
    }
    expect(sim.requests).toEqual([]);
  });

  test("sends no half of a surrogate pair, wherever the request has one", async () => {
    const { sim, model } = await serve(provider);
    const half = "parcel 😡".slice(0, -1);
    const toolCalls = [{ id: "call_1", name: "weather", arguments: JSON.stringify({ city: half }) }];
    const toolRound = [
      { role: "assistant", content: half, toolCalls },
      { role: "tool", toolCallId: "call_1", name: "weather", content: half },
    ];
    sim.next({ json: { city: "Oslo" } });
    await model.respond({
      systemPrompt: half,
      messages: [{ role: "user", content: [{ type: "text", text: half }] }, ...(provider.textOnly ? [] : toolRound)],
      userMessage: `${half} 😡`,
      cacheKey: half,
      metadata: { [half]: half },
      providerOptions: { user: half },
      outputSchema: z.object({ city: z.string().describe(half) }),
      tools: provider.textOnly ? [] : [{ ...weather(), description: half }],
    });
    const sent = JSON.stringify(sim.ledger[0].request.body);
    expect(sent).not.toMatch(/\\ud83d/);
    expect(sent).toContain("parcel \ufffd 😡");
  });

  test("a key that is echoed in the answer is taken out, even across chunks", async () => {
    const { sim, model } = await serve(provider);
    const { callbacks, deltas } = listen();
    sim.next({ chunks: ["It is ", KEY.slice(0, 3), KEY.slice(3, 12), `${KEY.slice(12)}.`] });
    const { output } = await model.respond({ ...ask, ...callbacks });
    expect(output).toBe("It is sk-m[redacted].");
    expect(deltas.join("")).toBe(provider.streams ? output : "");
  });
});

describe.each(PROVIDERS.filter(({ textOnly }) => !textOnly))("$name over HTTP", (provider) => {
  test("runs a round's tools in parallel, and counts every round", async () => {
    const { sim, model } = await serve(provider);
    const { callbacks, created } = listen();
    const second = gate();
    const run = async (args) => {
      if (args.city === "Oslo") await second.opened;
      else second.open();
      return args;
    };
    sim.next({ toolCalls: [callFor("Oslo"), callFor("Rome")] }, { text: "Done." });
    const response = await model.respond({ ...ask, tools: [weather(run)], ...callbacks });
    expect(response.output).toBe("Done.");
    expect(sim.ledger[1].request.toolResults.map(({ output }) => output)).toEqual([
      '{"city":"Oslo"}',
      '{"city":"Rome"}',
    ]);
    expect(response.tokenUsage.input).toBe(sim.ledger[0].usage.input + sim.ledger[1].usage.input);
    expect(created).toEqual([]);
  });

  test("tells the model of bad arguments, an unknown tool and a tool that fails", async () => {
    const { sim, model } = await serve(provider);
    const bad = [
      { name: "weather", arguments: { city: 1 } },
      { name: "weather", arguments: "{" },
      { name: "news", arguments: {} },
    ];
    sim.next({ toolCalls: [...bad, callFor("Oslo")] }, { text: "Sorry." });
    await model.respond({ ...ask, tools: [weather(() => Promise.reject(new StageError("no signal")))] });
    expect(sim.ledger[1].request.toolResults.map(({ output }) => output)).toEqual(
      [/city: expected/, /not valid JSON/, /no tool named "news"/, /no signal/].map((text) =>
        expect.stringMatching(text),
      ),
    );
  });

  test("tells the model only that a tool failed, unless its error is a StageError", async () => {
    const { sim, model } = await serve(provider);
    sim.next({ toolCalls: [callFor("Oslo")] }, { text: "Sorry." });
    const run = () => Promise.reject(new Error("No row for ada at https://svc:hunter2@127.0.0.1/db"));
    const response = await model.respond({ ...ask, tools: [weather(run)] });
    expect(sim.ledger[1].request.toolResults[0].output).toMatch(/^Tool "weather" failed/);
    expect(JSON.stringify([response, sim.ledger[1].request.body])).not.toMatch(/hunter2|No row/);
  });

  test("hands back calls to tools without run, and goes on from a transcript that another provider began", async () => {
    const { sim, model } = await serve(provider);
    const tools = [weather()];
    sim.next({ toolCalls: [callFor("Oslo")] }, { text: "Cold." });
    const { toolCalls } = await model.respond({ ...ask, tools });
    expect(toolCalls).toEqual([{ id: expect.any(String), name: "weather", arguments: '{"city":"Oslo"}' }]);
    const messages = [
      { role: "user", content: "Hello" },
      { role: "assistant", content: "", toolCalls, providerState: { origin: "elsewhere", reasoning: ["foreign"] } },
      { role: "tool", toolCallId: toolCalls[0].id, name: "weather", content: "-3" },
    ];
    expect((await model.respond({ messages, tools })).output).toBe("Cold.");
    expect(JSON.stringify(sim.ledger[1].request.body)).not.toContain("foreign");
  });

  test("stops at maxRounds, and an error in a later round still counts the earlier ones", async () => {
    const { sim, model } = await serve(provider);
    const calling = { toolCalls: [callFor("Oslo")] };
    let runs = 0;
    const request = { ...ask, tools: [weather(() => ++runs)], maxRounds: 2 };
    sim.next(calling, calling, calling, { httpError: { status: 429 } });
    expect(await failure(model.respond(request))).toMatchObject({ code: "max_rounds", retryable: false });
    expect([sim.ledger.length, runs]).toEqual([2, 1]);
    const error = await failure(model.respond(request));
    expect(error).toMatchObject({ code: "rate_limit", billed: true, tokenUsage: { input: sim.ledger[2].usage.input } });
  });

  test("tells cut-off JSON, reasoning alone, a refusal and a filter apart, and keeps text and usage", async () => {
    const { sim, model } = await serve(provider);
    const cases = [
      [{ text: '{"city":"Os', incomplete: "max_output_tokens" }, "truncated", '{"city":"Os'],
      [{ reasoning: "Hmm.", incomplete: "max_output_tokens" }, "no_answer", ""],
      [{ refusal: "I cannot." }, "refusal", "I cannot."],
      // Anthropic has no filter stop apart from its refusal.
      ...(provider.start ? [] : [[{ text: '{"ci', incomplete: "content_filter" }, "content_filter", '{"ci']]),
    ];
    for (const [reply, code, text] of cases) {
      sim.next(reply);
      const error = await failure(model.respond({ ...ask, outputSchema: city }));
      const { output } = sim.ledger.at(-1).usage;
      expect(error).toMatchObject({ code, text, retryable: false, billed: true, tokenUsage: { output } });
    }
  });

  test("classifies each HTTP error after one request, with no key in it", async () => {
    const { sim, model } = await serve(provider);
    const cases = [
      [
        { status: 429, retryAfterMs: 1500 },
        { code: "rate_limit", retryable: true, retryAfterMs: 1500 },
      ],
      [
        { status: 429, code: "insufficient_quota" },
        { code: "quota", retryable: false },
      ],
      [
        { status: 429, message: "Request too large for this model" },
        { code: "context_length", retryable: false },
      ],
      [
        { status: 401, message: `Incorrect API key provided: ${KEY}` },
        { code: "authentication", retryable: false },
      ],
      [{ status: 400, code: "context_length_exceeded" }, { code: "context_length" }],
      [{ status: 404, code: "model_not_found" }, { code: "model_not_found" }],
      [{ status: 400 }, { code: "invalid_request", retryable: false }],
      [{ status: 500 }, { code: "transient", retryable: true }],
      [{ status: 503 }, { code: "unavailable", retryable: true }],
      [{ status: 504 }, { code: "transient", billed: true }],
    ];
    for (const [httpError, expected] of cases) {
      sim.next({ httpError });
      const error = await failure(model.respond(ask));
      expect(error).toMatchObject({ billed: false, tokenUsage: undefined, ...expected });
      expect(inspect(error, { depth: null, showHidden: true })).not.toContain(KEY);
    }
    expect(sim.requests).toHaveLength(cases.length);
  });

  test("a refused connection is not billed", async () => {
    const model = provider.make(`http://127.0.0.1:${await freePort()}/v1`);
    expect(await failure(model.respond(ask))).toMatchObject({ code: "unavailable", billed: false });
  });
});

describe.each(PROVIDERS.filter(({ streams, textOnly }) => streams && !textOnly))("$name stream", (provider) => {
  test("an error after some text is billed, and keeps that text", async () => {
    const { sim, model } = await serve(provider);
    sim.next({ chunks: ["a", "b"], streamError: { code: "server_error", afterChunks: 2 } });
    expect(await failure(model.respond(ask))).toMatchObject({ code: "transient", billed: true, text: "ab" });
  });

  test("an error of the caller's own callback comes back as it is", async () => {
    const { model } = await serve(provider);
    const mine = new Error("mine");
    const onTextDelta = () => {
      throw mine;
    };
    await expect(model.respond({ ...ask, onTextDelta })).rejects.toBe(mine);
  });

  if (!provider.resumable) {
    test("a stream that just ends is not an answer", async () => {
      const { sim, model } = await serve(provider);
      sim.faults = { endEvery: 1 };
      sim.next({ chunks: ["a", "b"], ...(provider.start && { endEarly: true }) });
      expect(await failure(model.respond(ask))).toMatchObject({ code: "transient", billed: true });
    });
  }
});
