// Errors in the shapes that servers' documentation and their users' reports give.
import OpenAI from "openai";
import { chatCompletions, openai } from "restage";
import { expect, test } from "vitest";
import { chatServer, delta, outcomeOf, streamed } from "./chat-server.js";
import { failure, KEY } from "./providers.js";

const HELLO = { userMessage: "Hello" };

test.each([
  { object: "error", message: "the cause", type: "BadRequestError", code: 400 },
  { detail: "the cause" },
  { detail: [{ loc: ["body", "n"], msg: "the cause", input: "private" }] },
  { object: "error", message: { detail: [{ msg: "the cause", input: "private" }] } },
  [{ error: { code: 400, message: "the cause", status: "INVALID_ARGUMENT" } }],
  { error: { message: "Provider returned error", metadata: { raw: '{"error":{"message":"the cause"}}' } } },
  { error: "the cause" },
  { errors: [{ message: `the cause, with ${KEY}` }] },
  { unheard_of: "the cause" },
])("a 400 with %j gives the cause, through either API and any client", async (body) => {
  const { baseURL } = await chatServer({ status: 400, body });
  const settings = { baseURL, apiKey: KEY };
  for (const options of [settings, { client: new OpenAI(settings) }]) {
    for (const model of [chatCompletions("m", options), openai("m", { ...options, mode: "stream" })]) {
      const { code, message } = await failure(model.respond(HELLO));
      expect([code, message]).toEqual(["invalid_request", expect.stringMatching(/^m: 400 .*the cause/)]);
      expect(message).not.toMatch(new RegExp(`private|${KEY}`));
    }
  }
});

test.each([
  [{ code: 429 }, "rate_limit"],
  [{ code: "429" }, "rate_limit"],
  [{ code: 402 }, "quota"],
  [{ code: 503 }, "unavailable"],
  [{ status_code: 400 }, "invalid_request"],
  [{ code: "data_residency_mismatch" }, "invalid_request"],
  [{ code: "credit_balance_exhausted" }, "quota"],
])("the error %j inside a 200 is %s, and billed only after output", async (fields, code) => {
  const error = { message: "the cause", ...fields };
  const expected = { code, billed: false, message: expect.stringContaining("the cause") };
  for (const reply of [
    { body: { error } },
    { body: [{ error }] },
    { body: { object: "error", ...error } },
    { body: { choices: [{ error, finish_reason: "error" }] } },
    streamed({ error }),
  ]) {
    expect(await outcomeOf(reply)).toMatchObject(expected);
  }
  const usage = { prompt_tokens: 4, completion_tokens: 1 };
  const late = await outcomeOf(streamed(delta({ reasoning: "Hm." }), { error, usage }));
  expect(late).toMatchObject({ ...expected, billed: true, tokenUsage: { input: 4, output: 1 } });
});

test.each([
  [403, { message: "m requires moderation on OpenAI. Your input was flagged" }, "content_filter"],
  [400, { message: "No.", innererror: { code: "ResponsibleAIPolicyViolation" } }, "content_filter"],
  [403, { code: "data_residency_mismatch" }, "invalid_request"],
  [429, { code: "credit_balance_exhausted" }, "quota"],
  [429, { code: "project_spend_limit_exceeded" }, "quota"],
  [403, { message: "Key limit exceeded" }, "quota"],
  [429, "Your team has either used all available credits or reached its monthly spending limit.", "quota"],
  [429, { message: "You exceeded your current quota.", status: "RESOURCE_EXHAUSTED" }, "rate_limit"],
  [400, { message: "API key not valid. Please pass a valid API key." }, "authentication"],
  [400, { message: "Invalid model: m", type: "invalid_model" }, "model_not_found"],
  [400, { message: "m is not a valid model ID" }, "model_not_found"],
  [400, { message: "The input token count (9) exceeds the maximum number of tokens allowed (8)." }, "context_length"],
  [400, { message: "Provider returned error", metadata: { raw: "prompt is too long" } }, "context_length"],
  [498, { code: "capacity_exceeded" }, "unavailable"],
])("%i with %j is %s", async (status, error, code) => {
  const outcome = await outcomeOf({ status, body: { error } });
  expect(outcome).toMatchObject({ code, billed: false });
  expect(outcome.message.includes("Check the API key")).toBe(code === "authentication");
});

test("a 400 for what the model itself wrote is billed, and worth another attempt", async () => {
  const error = { message: "Failed to call a function.", type: "invalid_request_error", code: "tool_use_failed" };
  expect(await outcomeOf({ status: 400, body: { error } })).toMatchObject({ retryable: true, billed: true });
});
