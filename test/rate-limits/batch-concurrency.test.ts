import * as fc from "fast-check";
import { expect, onTestFinished, test, vi } from "vitest";
import { runRows } from "../../src/batch/auto-concurrency.js";
import { Dice } from "../../src/testing/simulator/dice.js";

/** Rows of about `rowMs` behind a limit of `perSecond`, on a fake clock. */
async function batchOf({
  rows,
  rowMs,
  perSecond = Number.POSITIVE_INFINITY,
  seed = 0,
  concurrency,
  status = "completed",
}) {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const dice = new Dice(`${seed}`);
  const began = performance.now();
  const seen = { done: 0, inFlight: 0, peak: 0, turnAt: 0 };
  async function* read() {
    yield* Array(rows).keys();
  }
  async function run() {
    seen.peak = Math.max(seen.peak, ++seen.inFlight);
    seen.turnAt = Math.max(performance.now(), seen.turnAt + 1_000 / perSecond);
    const ms = seen.turnAt - performance.now() + dice.between(rowMs / 2, rowMs * 1.5);
    await new Promise((resolve) => setTimeout(resolve, ms));
    seen.inFlight--;
    seen.done++;
    return { status };
  }
  let ms = 0;
  const running = runRows(read(), run, { concurrency, signal: new AbortController().signal }).then(() => {
    ms = performance.now() - began;
  });
  await vi.runAllTimersAsync();
  await running;
  expect(seen.done).toBe(rows);
  return { peak: seen.peak, ms };
}

test("with no limit in sight a batch grows to its most", async () => {
  expect((await batchOf({ rows: 2_500, rowMs: 10_000 })).peak).toBe(500);
});

test("at a limit it keeps the limit busy, and its line short", () =>
  fc.assert(
    fc.asyncProperty(fc.nat(), fc.integer({ min: 1, max: 8 }), async (seed, perSecond) => {
      const { peak, ms } = await batchOf({ rows: 1_500, rowMs: 10_000, perSecond, seed });
      expect(ms).toBeLessThan((1_500_000 / perSecond) * 1.3);
      expect(peak).toBeLessThan(Math.max(60, perSecond * 10 * 3.5));
    }),
    { seed: 1, numRuns: 5 },
  ));

test("it does not grow on failures, or past a concurrency that is given", async () => {
  expect((await batchOf({ rows: 200, rowMs: 10, status: "failed" })).peak).toBe(20);
  expect((await batchOf({ rows: 200, rowMs: 10, concurrency: 30 })).peak).toBe(30);
});
