import { expect, test } from "vitest";
import { RateLimiter } from "../../src/testing/simulator/rate-limiter.js";
import { ask, simulatedOpenai } from "./simulated-openai.js";

test("a rate limit is told in OpenAI's headers, and is shared by both APIs for each key and model", async () => {
  const { sim, openai } = await simulatedOpenai({ rateLimit: { requestsPerMinute: 1, tokensPerMinute: 1_000 } });
  const { response } = await openai.responses.create({ ...ask, max_output_tokens: 100 }).withResponse();
  expect(Object.fromEntries(response.headers)).toMatchObject({
    "x-ratelimit-limit-requests": "1",
    "x-ratelimit-remaining-requests": "0",
    "x-ratelimit-reset-requests": "1m0s",
    "x-ratelimit-remaining-tokens": "900",
    "x-ratelimit-reset-tokens": "6s",
  });
  const chat = openai.chat.completions.create({ model: ask.model, messages: [{ role: "user", content: "Hello." }] });
  await expect(chat).rejects.toMatchObject({ status: 429, code: "rate_limit_exceeded", type: "requests" });
  await expect(openai.responses.create({ ...ask, max_output_tokens: 1_001 })).rejects.toThrow(/Request too large/);

  await openai.responses.create({ ...ask, model: "gpt-5.4-mini" });
  await openai.withOptions({ apiKey: "another" }).responses.create(ask);
  expect(sim.ledger).toHaveLength(3);
});

test("a limit can be enforced by the second while the headers tell of the minute, and refused requests count", () => {
  const limiter = new RateLimiter({ requestsPerMinute: 300, windowMs: 1_000 });
  const judge = (now: number) => limiter.judge({ key: "key", model: "model", tokens: 1 }, now);
  expect([0, 0, 0, 0, 0].map((now) => judge(now).refusal)).toEqual(Array(5).fill(undefined));
  expect(judge(0)).toMatchObject({
    refusal: { retryAfterMs: 400 },
    headers: { "x-ratelimit-remaining-requests": "294" },
  });
  expect(judge(200).refusal).toBeDefined();
  expect(judge(600).refusal).toBeUndefined();
  expect(() => new RateLimiter({ requestsPerMinute: 0 })).toThrow(/requestsPerMinute must be a number above 0/);
});
