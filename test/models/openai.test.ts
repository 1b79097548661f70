import { inspect } from "node:util";
import OpenAI, { AzureOpenAI } from "openai";
import { chatCompletions, openai } from "restage";
import { afterEach, expect, test, vi } from "vitest";
import { z } from "zod";
import { failure, KEY, listen, serve } from "./providers.js";

const ask = { userMessage: "Hello" };
const lookup = { type: "function", name: "lookup", description: "Looks up.", input: z.object({}), run: () => "found" };
const breakpoint = { prompt_cache_breakpoint: { mode: "explicit" } };

afterEach(() => vi.unstubAllEnvs());

test("a model needs no key until it is used, and then reads the environment", async () => {
  const { sim } = await serve();
  vi.stubEnv("OPENAI_BASE_URL", sim.url);
  vi.stubEnv("OPENAI_API_KEY", undefined);
  const model = openai("gpt-5.4");
  const error = await failure(model.respond(ask));
  expect(error).toMatchObject({ code: "authentication", retryable: false, billed: false });
  expect(error.message).toContain("OPENAI_API_KEY");
  expect(await failure(model.respond({ resumeResponseId: "resp_1" }))).toMatchObject({ stillRunning: true });
  await model.background.watch("resp_1", { signal: new AbortController().signal, onTextDelta() {} });
  expect(sim.requests).toEqual([]);

  vi.stubEnv("OPENAI_API_KEY", KEY);
  await model.respond(ask);
  expect(sim.ledger[0].request.headers.authorization).toBe(`Bearer ${KEY}`);
});

test("mistakes in a model's options are caught where it is made", () => {
  expect(() => openai("gpt-5.4", { mode: "fast" })).toThrow(/mode must be one of/);
  expect(() => openai("gpt-5.4", { concurrency: 0 })).toThrow(/concurrency/);
  expect(() => openai("")).toThrow(/name/);
  expect(() => chatCompletions("qwen3", { baseURL: "localhost:8000" })).toThrow(/http:\/\//);
});

test.each([
  ["OpenAI", (options) => new OpenAI(options)],
  ["Azure", (options) => new AzureOpenAI({ ...options, apiVersion: "preview" })],
])("a user's %s client is used without its retries, and its secrets stay out of errors", async (_name, make) => {
  const { sim } = await serve();
  const client = make({ baseURL: sim.url, apiKey: KEY, maxRetries: 5, defaultHeaders: { "X-Gate": "marker-gate" } });
  const model = openai("gpt-5.4", { client });
  sim.next({ httpError: { status: 500, message: `Saw ${KEY} and marker-gate` } }, "Fine.");
  expect(inspect(await failure(model.respond(ask)))).not.toContain("marker");
  expect(sim.requests).toHaveLength(1);
  expect((await model.respond(ask)).output).toBe("Fine.");
});

test("a Chat Completions server is sent none of the OpenAI settings unasked", async () => {
  const { sim } = await serve();
  for (const name of ["API_KEY", "ORG_ID", "PROJECT_ID"]) vi.stubEnv(`OPENAI_${name}`, "marker");
  vi.stubEnv("OPENAI_CUSTOM_HEADERS", "X-Gate: marker");
  await chatCompletions("qwen3", { baseURL: sim.url }).respond(ask);
  expect(JSON.stringify(sim.ledger[0].request)).not.toContain("marker");
});

test("a hosted tool passes through, and its secrets come back in neither a response nor an error", async () => {
  const { sim, model } = await serve();
  const secrets = { authorization: "marker-oauth-token", headers: { "X-Api-Key": "Bearer marker-header-value" } };
  const tools = [{ type: "mcp", server_label: "crm", server_url: `${sim.url}/mcp`, ...secrets }];
  const echo = "marker-oauth-token marker-header-value";
  sim.next(
    echo,
    { httpError: { status: 424, message: echo } },
    { streamError: { code: "server_error", message: echo } },
  );
  expect(inspect(await model.respond({ ...ask, tools }))).not.toContain("marker");
  expect(sim.ledger[0].request.body.tools).toEqual(tools);
  expect(inspect(await failure(model.respond({ ...ask, tools })))).not.toContain("marker");
  expect(inspect(await failure(model.respond({ ...ask, tools })))).not.toContain("marker");
});

test("a chained request sends every setting again, fitted to OpenAI's limits", async () => {
  const { sim, model } = await serve();
  const { rawResponseId } = await model.respond(ask);
  await model.respond({
    ...ask,
    model: "gpt-5.4-mini",
    systemPrompt: "Be brief.",
    previousResponseId: rawResponseId,
    reasoningEffort: "low",
    maxOutputTokens: 5000,
    cacheKey: "k".repeat(100),
    metadata: Object.fromEntries(Array.from({ length: 20 }, (_, n) => [`${n}`.padEnd(80, "k"), "v".repeat(600)])),
    providerOptions: { temperature: 0, reasoning: { summary: "auto" }, background: false },
  });
  const { body } = sim.ledger[1].request;
  expect(body).toMatchObject({
    model: "gpt-5.4-mini",
    instructions: "Be brief.",
    previous_response_id: rawResponseId,
    reasoning: { effort: "low", summary: "auto" },
    max_output_tokens: 5000,
    prompt_cache_key: expect.stringMatching(/^\w{64}$/),
    temperature: 0,
    background: true,
    store: true,
  });
  expect(Object.entries(body.metadata).map((pair) => pair.map(({ length }) => length))).toEqual(
    Array(16).fill([64, 512]),
  );
});

test("images and files are sent in the API's shapes", async () => {
  const { sim, model } = await serve();
  const [image, pdf] = ["data:image/png;base64,AAAA", "data:application/pdf;base64,AAAA"];
  const content = [
    { type: "image", url: image },
    { type: "file", url: pdf, filename: "a.pdf" },
    { type: "file", fileId: "file_1" },
  ];
  await model.respond({ messages: [{ role: "user", content }] });
  await chatCompletions("qwen3", { baseURL: sim.url }).respond({ messages: [{ role: "user", content }] });
  expect(sim.ledger[0].request.body.input[0].content).toEqual([
    { type: "input_image", image_url: image, detail: "auto" },
    { type: "input_file", file_data: pdf, filename: "a.pdf" },
    { type: "input_file", file_id: "file_1" },
  ]);
  expect(sim.ledger[1].request.body.messages[0].content).toEqual([
    { type: "image_url", image_url: { url: image } },
    { type: "file", file: { file_data: pdf, filename: "a.pdf" } },
    { type: "file", file: { file_id: "file_1" } },
  ]);
});

test("cache breakpoints go to the models that take them, and the cache is then read", async () => {
  const { sim, model } = await serve();
  const rules = "A rule. ".repeat(1000);
  const messages = [{ role: "system", content: rules, cacheBreakpoint: true }];
  await model.respond({ messages, userMessage: "One", model: "gpt-5.6" });
  const { tokenUsage } = await model.respond({ messages, userMessage: "Two", model: "gpt-5.6" });
  await model.respond({ messages, userMessage: "One" });
  expect(sim.ledger[0].request.body.input[0].content).toEqual([{ type: "input_text", text: rules, ...breakpoint }]);
  expect(tokenUsage.cacheRead).toBeGreaterThan(1024);
  expect(sim.ledger[2].request.body.input[0].content).toBe(rules);
});

test("reasoning is carried across rounds with nothing stored at the provider", async () => {
  const { sim, model } = await serve();
  sim.faults = { store: "ignore" };
  sim.next({ reasoning: "Hmm.", commentary: "Looking.", toolCalls: [{ name: "lookup", arguments: {} }] }, "Done.");
  await model.respond({ ...ask, tools: [lookup] });
  const { body } = sim.ledger[1].request;
  expect(body.previous_response_id).toBeUndefined();
  expect(body.input.slice(1, 3)).toEqual([
    { type: "reasoning", summary: [], encrypted_content: expect.any(String) },
    { type: "message", role: "assistant", content: "Looking.", phase: "commentary" },
  ]);
  await model.respond({ ...ask, tools: [lookup], model: "gpt-4.1" });
  expect(sim.ledger[2].request.body.include).toBeUndefined();
});

test("a call whose arguments were cut off is not run", async () => {
  const { sim, model } = await serve();
  const run = vi.fn();
  sim.next({ toolCalls: [{ name: "lookup", arguments: '{"a' }], incomplete: "max_output_tokens" });
  expect(await failure(model.respond({ ...ask, tools: [{ ...lookup, run }] }))).toMatchObject({ code: "truncated" });
  expect(run).not.toHaveBeenCalled();
});

test("with tools of both kinds, the caller gets its own calls and the transcript so far", async () => {
  const { sim, model } = await serve();
  const tools = [lookup, { ...lookup, name: "confirm", run: undefined }];
  sim.next({ toolCalls: tools.map(({ name }) => ({ name, arguments: {} })) });
  const { toolCalls, messages } = await model.respond({ ...ask, tools });
  expect(toolCalls).toMatchObject([{ name: "confirm" }]);
  expect(messages).toMatchObject([{ role: "assistant" }, { role: "tool", content: "found" }]);
});

test.each(["background-stream", "stream"])(
  "in %s mode, a JSON answer to a stream is used, not paid for again",
  async (mode) => {
    const { sim } = await serve();
    const { callbacks, deltas } = listen();
    sim.faults = { stream: "ignore" };
    sim.next("All at once.");
    const { output } = await openai("gpt-5.4", { mode, baseURL: sim.url, apiKey: KEY }).respond({
      ...ask,
      ...callbacks,
    });
    expect([output, deltas.join(""), sim.ledger.length]).toEqual(["All at once.", "All at once.", 1]);
  },
);
