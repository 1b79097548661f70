import OpenAI from "openai";
import { chatCompletions, openai } from "restage";
import { expect, onTestFinished, test, vi } from "vitest";
import { z } from "zod";
import { callOptions } from "../../src/models/ai-sdk/call-options.js";
import { PartReader } from "../../src/models/ai-sdk/part-reader.js";
import { chatBody } from "../../src/models/chat-completions/request-body.js";
import { classifyError } from "../../src/models/classify-error.js";
import { firstRound } from "../../src/models/round-request.js";
import { strictSchema } from "../../src/models/strict-schema/index.js";
import { failure, KEY } from "./providers.js";

const [system, user, assistant] = ["system", "user", "assistant"].map((role) => (content) => ({ role, content }));

test.each([
  ["stream: true", (client) => chatCompletions("qwen3", { client })],
  ['mode: "stream"', (client) => openai("gpt-5.4", { client, mode: "sync" })],
])("an answer too slow for Node is not retried and asks for %s, unlike a slow connection", async (setting, make) => {
  vi.useFakeTimers({ toFake: ["Date"] });
  onTestFinished(() => void vi.useRealTimers());
  const timeOut = (ms, message) => {
    const fetch = async () => {
      vi.setSystemTime(Date.now() + ms);
      throw new TypeError("fetch failed", { cause: new Error(message) });
    };
    return failure(
      make(new OpenAI({ apiKey: KEY, baseURL: "http://127.0.0.1/v1", fetch })).respond({ userMessage: "Hi" }),
    );
  };
  const slow = await timeOut(301_000, "Headers Timeout Error");
  expect(slow).toMatchObject({ retryable: false, billed: true, message: expect.stringContaining(setting) });
  expect((await timeOut(10_000, "Connect Timeout Error")).retryable).toBe(true);
});

test("a Chat Completions server gets one system message, first, which keeps its breakpoint", () => {
  const messages = [{ ...system("b"), cacheBreakpoint: true }, user("c"), system("d")];
  const sent = (model) => chatBody(firstRound({ systemPrompt: "a", messages }, model), "http://127.0.0.1/v1").messages;
  expect(sent("qwen3")).toEqual([system("a\n\nb"), user("c\n\nd")]);
  expect(sent("gpt-5.6")[0].content).toMatchObject([{ text: "a" }, { text: "b", prompt_cache_breakpoint: {} }]);
});

test.each(['5" disk', "two\nlines"])("an enum with %j is sent as a described string", (value) => {
  const { jsonSchema, decode } = strictSchema(z.object({ a: z.enum([value, "b"]).describe("Kind.") }));
  const description = `Kind. Exactly one of: ${JSON.stringify(value)}, "b".`;
  expect(jsonSchema.properties.a).toEqual({ type: "string", description });
  expect(decode({ a: value })).toEqual({ a: value });
});

test("an AI SDK model is sent no empty message", () => {
  const request = firstRound({ messages: [user("a"), assistant(""), user("b")] }, "claude");
  expect(callOptions(request, { modelId: "claude" }).prompt.map(({ role }) => role)).toEqual(["user", "user"]);
});

test("a paused turn is not blamed on the output limit", () => {
  const reader = new PartReader();
  reader.read({ type: "finish", finishReason: { unified: "stop", raw: "pause_turn" }, usage: {} });
  expect(() => reader.round("origin", "claude")).toThrow(/paused a long turn of hosted tools/);
});

test.each([
  [{ status: 403, code: "model_not_found" }, "model_not_found"],
  [{ status: 400, message: "You have reached your specified API usage limits." }, "quota"],
])("%j is %s", (error, code) => {
  expect(classifyError(error, "model").code).toBe(code);
});
