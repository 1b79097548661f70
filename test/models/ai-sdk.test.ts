import { createAnthropic } from "@ai-sdk/anthropic";
import { aiSdk } from "restage";
import { expect, onTestFinished, test, vi } from "vitest";
import { z } from "zod";
import { ANTHROPIC, failure, serve } from "./providers.js";

const ask = { userMessage: "Hello" };

test("Anthropic gets cache breakpoints, images and options, and its cached tokens count as input", async () => {
  const { sim, model } = await serve(ANTHROPIC);
  const { tokenUsage } = await model.respond({
    messages: [
      { role: "system", content: "Rules.", cacheBreakpoint: true },
      { role: "user", content: [{ type: "image", url: "data:image/png;base64,AAAA" }], cacheBreakpoint: true },
    ],
    providerOptions: { temperature: 0 },
  });
  const cache_control = { type: "ephemeral" };
  expect(sim.ledger[0].request.body).toMatchObject({
    temperature: 0,
    system: [{ text: "Rules.", cache_control }],
    messages: [{ content: [{ type: "image", source: { media_type: "image/png", data: "AAAA" }, cache_control }] }],
  });
  expect(tokenUsage).toEqual({ input: 15, output: 7, cacheRead: 10, cacheWrite: 2 });
});

test("signed thinking goes back with the call that it led to", async () => {
  const { sim, model } = await serve(ANTHROPIC);
  const tools = [{ type: "function", name: "now", description: "The time.", input: z.object({}), run: () => "noon" }];
  sim.next({ reasoning: "Hmm.", toolCalls: [{ name: "now", arguments: "" }] });
  await model.respond({ ...ask, tools });
  const { body, toolResults } = sim.ledger[1].request;
  expect(body.messages[1].content[0]).toEqual({ type: "thinking", thinking: "Hmm.", signature: "signed" });
  expect(toolResults).toEqual([{ output: "noon" }]);
});

test("what the provider cannot do is refused before anything is sent", async () => {
  const { sim, model } = await serve(ANTHROPIC);
  vi.stubEnv("ANTHROPIC_API_KEY", undefined);
  onTestFinished(() => vi.unstubAllEnvs());
  const keyless = aiSdk(createAnthropic({ baseURL: sim.url })("claude-sonnet-4-6"));
  expect(await failure(keyless.respond(ask))).toMatchObject({ code: "authentication", billed: false });
  for (const request of [{ tools: [{ type: "web_search" }] }, { model: "another" }]) {
    expect(await failure(model.respond({ ...ask, ...request }))).toMatchObject({ code: "invalid_request" });
  }
  expect(() => aiSdk("anthropic/claude-sonnet-4-6")).toThrow(/language model/);
  expect(sim.requests).toEqual([]);
});

test.each([
  ["v2", "AAAA", "stop", { inputTokens: 3, outputTokens: 7, cachedInputTokens: 10 }],
  [
    "v4",
    { type: "data", data: "AAAA" },
    { unified: "stop" },
    { inputTokens: { total: 15 }, outputTokens: { total: 7 } },
  ],
])(
  "a %s model gets files, and gives usage, in its own form",
  async (specificationVersion, data, finishReason, usage) => {
    const providerMetadata = { anthropic: { cacheCreationInputTokens: 2 } };
    const parts = [
      { type: "text-delta", delta: "Hi." },
      { type: "finish", finishReason, usage, providerMetadata },
    ];
    const doStream = vi.fn(async () => ({ stream: ReadableStream.from(parts) }));
    const model = aiSdk({ specificationVersion, provider: "anthropic", modelId: "claude", doStream });
    const content = [{ type: "file", url: "data:application/pdf;base64,AAAA" }];
    const response = await model.respond({ messages: [{ role: "user", content }] });
    expect(response).toMatchObject({ output: "Hi.", tokenUsage: { input: 15, output: 7 } });
    expect(doStream.mock.calls[0][0].prompt[0].content).toMatchObject([{ mediaType: "application/pdf", data }]);
  },
);

test("a system note in the middle of a conversation reaches Anthropic", async () => {
  const { sim, model } = await serve(ANTHROPIC);
  const messages = [
    { role: "user", content: "One" },
    { role: "assistant", content: "Two" },
    { role: "system", content: "Some turns were left out." },
  ];
  await model.respond({ ...ask, systemPrompt: "Rules.", messages });
  const content = [{ text: "Some turns were left out." }, { text: "Hello" }];
  expect(sim.ledger[0].request.body.messages.at(-1)).toMatchObject({ role: "user", content });
  expect(model.provider).toBe("anthropic");
});

const now = { type: "function", name: "now", description: "The time.", input: z.object({}), run: () => "noon" };

test("thinking, text, thinking and a call go back to Anthropic in that order", async () => {
  const { sim, model } = await serve(ANTHROPIC);
  const toolCalls = [{ name: "now", arguments: '{"a" b' }];
  sim.next({ reasoning: "One.", text: "Looking.", laterReasoning: "Two.", toolCalls });
  expect(await model.respond({ ...ask, tools: [now] })).toMatchObject({ reasoning: "One.\n\nTwo." });
  expect(sim.ledger[1].request.body.messages[1].content).toEqual([
    { type: "thinking", thinking: "One.", signature: "signed" },
    { type: "text", text: "Looking." },
    { type: "thinking", thinking: "Two.", signature: "signed" },
    { type: "tool_use", id: "toolu_0", name: "now", input: {} },
  ]);
});

function streaming(parts, { specificationVersion = "v2", usage = {} } = {}) {
  const finish = { type: "finish", finishReason: "stop", usage };
  const doStream = vi.fn(async () => ({ stream: ReadableStream.from([...parts, finish]) }));
  return { model: aiSdk({ specificationVersion, provider: "other", modelId: "open", doStream }), doStream };
}

test("reasoning in tags, sources and tokens that are counted apart are all read", async () => {
  const page = { type: "source", url: "https://example.com/", title: "A" };
  const file = { type: "source", title: "Terms", providerMetadata: { other: { fileId: "file_1" } } };
  const text = ["<think>Hm.</th", "ink> Hi."].map((delta) => ({ type: "text-delta", delta }));
  const usage = { inputTokens: 10, outputTokens: 2, reasoningTokens: 300, totalTokens: 312 };
  expect(await streaming([page, ...text, page, file], { usage }).model.respond(ask)).toMatchObject({
    output: "Hi.",
    reasoning: "Hm.",
    citations: [{ url: page.url }, { fileId: "file_1" }],
    tokenUsage: { input: 10, output: 302, reasoning: 300 },
  });
});

test.each([
  [{ type: "file", mediaType: "image/png", data: "AAAA" }, /image\/png.*not support/],
  [{ type: "text-delta", delta: [{ text: "Hi." }] }, /cannot read/],
])("%j is an error that says why", async (part, words) => {
  expect((await failure(streaming([part]).model.respond(ask))).message).toMatch(words);
});

test("a tool's images and files are sent in each version's form", async () => {
  const attachments = [
    { type: "image", url: "data:image/png;base64,AAAA" },
    { type: "file", url: "data:application/pdf;base64,BBBB", filename: "a.pdf" },
  ];
  const messages = [
    { role: "user", content: "Look." },
    { role: "assistant", content: "", toolCalls: [{ id: "c1", name: "now", arguments: "{}" }] },
    { role: "tool", toolCallId: "c1", name: "now", content: "Found.", attachments },
  ];
  const { sim, model } = await serve(ANTHROPIC);
  await model.respond({ messages });
  expect(sim.ledger[0].request.toolResults[0].output).toMatchObject([
    { type: "text", text: "Found." },
    { type: "image", source: { media_type: "image/png", data: "AAAA" } },
    { type: "document", source: { data: "BBBB" } },
  ]);
  for (const [specificationVersion, image] of [
    ["v2", { type: "media", data: "AAAA" }],
    ["v4", { type: "file", data: { type: "data", data: "AAAA" } }],
  ]) {
    const { model, doStream } = streaming([{ type: "text-delta", delta: "Hi." }], { specificationVersion });
    await model.respond({ messages });
    expect(doStream.mock.calls[0][0].prompt[2].content[0].output.value[1]).toMatchObject(image);
  }
});
