import * as fc from "fast-check";
import { expect, test } from "vitest";
import { ModelQueue } from "../../activities/model-call/model-queue.js";
import { STALLED_MS, Throttle } from "../../activities/rate-limits/throttle.js";
import { readRateLimits } from "../../src/models/rate-limit-headers.js";
import { RateLimiter } from "../../src/testing/simulator/rate-limiter.js";
import { sendAll } from "./crowd.js";

const check = (property) => fc.assert(property, { seed: 1, numRuns: 10 });
const seeds = fc.nat();
const small = { tokens: 1, isBatchRow: false };

// The clock is the test's own. `leastMs` is what the limit allows, once the part that can be used at once has gone.
test.for([
  ["by the second", { requestsPerMinute: 300, windowMs: 1_000 }, {}, 39_000, 1.15],
  ["by the second, on four workers", { requestsPerMinute: 300, windowMs: 1_000 }, { workers: 4 }, 39_000, 1.25],
  [
    "by the second, when Temporal stalls",
    { requestsPerMinute: 300, windowMs: 1_000 },
    { stallMs: 1_500, everyMs: 100 },
    39_000,
    1.7,
  ],
  ["by the minute, on eight", { requestsPerMinute: 300 }, { calls: 600, workers: 8 }, 60_000, 1.15],
  ["with slow replies", { requestsPerMinute: 300 }, { calls: 600, replyMs: 20_000 }, 60_000, 1.3],
  ["with headers of -1", { requestsPerMinute: 300, windowMs: 1_000, headers: "unknown" }, {}, 39_000, 1.5],
  ["with no headers", { requestsPerMinute: 300, windowMs: 1_000, headers: "none" }, {}, 39_000, 1.5],
  ["of tokens", { tokensPerMinute: 30_000 }, { tokens: [200, 1_800] }, 340_000, 1.15],
  ["of tokens by the second", { tokensPerMinute: 300_000, windowMs: 1_000 }, { tokens: [200, 1_800] }, 39_000, 1.15],
])("workers settle at a limit %s", ([, limit, crowd, leastMs, slack]) =>
  check(
    fc.property(seeds, (seed) => {
      const settings = { seed, provider: new RateLimiter(limit), calls: 200, workers: 2, ...crowd };
      const { ms, refusals } = sendAll(settings);
      expect(ms / leastMs).toBeLessThan(slack);
      expect(refusals / settings.calls).toBeLessThan(0.2);
    }),
  ),
);

test("far from a limit, or with none, no call waits", () =>
  check(
    fc.property(seeds, fc.constantFrom("openai", "unknown", "none"), fc.nat(30_000), (seed, headers, replyMs) => {
      const provider = new RateLimiter({ requestsPerMinute: 500, tokensPerMinute: 200_000, headers });
      const crowd = { seed, provider, calls: 300, workers: 2, tokens: [1, 800], everyMs: 75, replyMs };
      expect(sendAll(crowd)).toMatchObject({ held: 0, refusals: 0 });
      expect(sendAll({ ...crowd, provider: new RateLimiter({ requestsPerMinute: 500 }), everyMs: 150 }).held).toBe(0);
    }),
  ));

test("a burst of several seconds' share is let go in parts, unless no limit is stated", () => {
  const burst = (limit) => sendAll({ seed: 1, provider: new RateLimiter(limit), calls: 100, workers: 1, everyMs: 4 });
  expect(burst({ requestsPerMinute: 10_000 }).held).toBe(0);
  expect(burst({ requestsPerMinute: 300, headers: "none" }).held).toBe(0);
  expect(burst({ requestsPerMinute: 300 }).ms).toBeLessThan(1_500);
  expect(burst({ requestsPerMinute: 300 }).held).toBeGreaterThan(0);
});

test("whatever a provider says, the wait is a number, and never shorter than Retry-After", () => {
  const reading = fc
    .record({
      limit: fc.integer({ min: 1, max: 1e7 }),
      share: fc.nat(100),
      resetMs: fc.option(fc.nat(1e5), { nil: undefined }),
    })
    .map(({ limit, share, resetMs }) => ({ limit, remaining: Math.floor((limit * share) / 100), resetMs }));
  const reply = fc.record({
    tokens: fc.nat(1e6),
    rateLimits: fc.record({ requests: reading, tokens: reading }, { requiredKeys: [] }),
    retryAfterMs: fc.option(fc.nat(60_000)),
  });
  fc.assert(
    fc.property(fc.array(reply, { maxLength: 30 }), (replies) => {
      const throttle = new Throttle();
      for (const [index, { tokens, rateLimits, retryAfterMs }] of replies.entries()) {
        const now = index * 500;
        const ticket = throttle.take(now, tokens, index % 2 === 0);
        if (retryAfterMs === null) throttle.accepted(ticket, rateLimits);
        else throttle.refused(now, ticket, { rateLimits, retryAfterMs }, 0);
        const waitMs = throttle.waitMs(now, { tokens, isBatchRow: false });
        expect(waitMs).toBeGreaterThanOrEqual(retryAfterMs ?? 0);
        expect(waitMs).toBeLessThan(Number.POSITIVE_INFINITY);
        expect(throttle.waitMs(now, { tokens, isBatchRow: true })).toBeGreaterThanOrEqual(waitMs);
      }
    }),
    { seed: 1 },
  );
});

test("a refusal is forgotten after a quiet minute", () => {
  const throttle = new Throttle();
  throttle.refused(0, throttle.take(0, 1, false), {}, 0);
  throttle.take(10_000, 1, false);
  expect(throttle.waitMs(10_000, small)).toBeGreaterThan(0);
  throttle.take(70_000, 1, false);
  expect(throttle.waitMs(70_000, small)).toBe(0);
});

test("a provider that refuses everything is asked less and less, and in the end is not waited for", () => {
  const throttle = new Throttle();
  let [now, requests] = [0, 0];
  for (; !throttle.isStalled(now); requests++) {
    throttle.refused(now, throttle.take(now, 1, true), { retryAfterMs: 0 }, 0.5);
    now += throttle.waitMs(now, small);
  }
  expect(now).toBeLessThan(STALLED_MS + 90_000);
  expect(requests).toBeLessThan(25);
  throttle.refused(now, throttle.take(now, 1, true), {}, 0);
  expect(throttle.waitMs(now, small)).toBe(0);
  throttle.served();
  expect(throttle.waitMs(now, small)).toBeGreaterThan(0);
});

test("a batch's rows come last under a model's concurrency too", async () => {
  const [queue, model, { signal }] = [new ModelQueue(), { name: "m", concurrency: 1 }, new AbortController()];
  const release = await queue.acquire(model, undefined, signal);
  const wait = (name: string) => queue.acquire(model, undefined, signal, name === "row").then((done) => [name, done()]);
  const first = Promise.race([wait("row"), wait("run")]);
  release();
  expect((await first)[0]).toBe("run");
});

test.for([
  [["500", "499", "120ms"], { limit: 500, remaining: 499, resetMs: 120 }],
  [["500", "0", "1h6m0.5s"], { limit: 500, remaining: 0, resetMs: 3_960_500 }],
  [["500", "7", "1767225600"], { limit: 500, remaining: 7 }],
  [["-1", "-1", "0"], undefined],
  [["", "7", ""], undefined],
  [["5", "7", "1s"], undefined],
])("the headers %j", ([[limit, remaining, reset], tokens]) => {
  const headers = Object.entries({ limit, remaining, reset }).map(([name, value]) => [
    `x-ratelimit-${name}-tokens`,
    value,
  ]);
  expect(readRateLimits(new Headers(headers))).toEqual(tokens && { tokens });
});
