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
