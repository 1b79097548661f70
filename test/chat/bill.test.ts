import { expect } from "vitest";
import { billedPipeline, converse, prefixBill, promptTokens, workloads } from "../../bench/chat-conversations.js";
import { test } from "../support/rig.js";

test("100 turns cost at most 143,000 tokens, with half to all of the budget in use", { timeout: 240_000 }, async ({
  rig,
}) => {
  const pipeline = billedPipeline("historyBudget", "gpt-5.4");
  await rig.serve([pipeline]);
  const entries = await converse({ client: rig.client, simulator: rig.sim }, pipeline, workloads.even);
  expect(entries).toHaveLength(100);
  expect(prefixBill(entries)).toBeLessThanOrEqual(143_000);

  // The simulator prices prefixes by itself, rounding to whole tokens.
  const billed = entries.reduce((sum, { usage }) => sum + usage.input - 0.9 * usage.cacheRead, 0);
  expect(Math.abs(billed - prefixBill(entries))).toBeLessThan(100);

  const tokens = promptTokens(entries);
  expect(Math.max(...tokens)).toBeLessThanOrEqual(12_000);
  expect(Math.min(...tokens.slice(tokens.findIndex((size) => size >= 6_000)))).toBeGreaterThanOrEqual(6_000);
});
