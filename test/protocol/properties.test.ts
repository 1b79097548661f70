import * as fc from "fast-check";
import { expect, test } from "vitest";
import { AttemptFailure } from "../../activities/execution/attempt-failure.js";
import { decideRetry } from "../../activities/execution/retry.js";
import { TextPacer } from "../../activities/model-call/text-batches.js";
import { findNonJson, jsonBytes, paginate } from "../../src/protocol/json.js";
import { applyEntry } from "../../src/protocol/state/apply-entry.js";
import { newRunState } from "../../src/protocol/state/run-state.js";
import { culprit, outputIsLost, readyStages } from "../../src/protocol/state/schedule.js";

const holds = (...args) => fc.assert(fc.property(...args), { seed: 7, numRuns: 200 });

function planned(stages, output) {
  const run = newRunState("p");
  const events = applyEntry(run, { type: "planned", plan: { version: "1", stages, output } }, 0);
  const apply = (entry) => events.push(...applyEntry(run, entry, 0));
  return { run, events, apply };
}

test("JSON passes, and is measured as UTF-8", async () => {
  await holds(fc.jsonValue({ stringUnit: "binary" }), (value) => {
    expect(findNonJson(value, "value")).toBeUndefined();
    expect(jsonBytes(value)).toBe(Buffer.byteLength(JSON.stringify(value)));
  });
});

test("what JSON would change is found, with its path", async () => {
  const bad = fc.constantFrom(new Date(0), new Map(), new Set(), 1n, Number.NaN, 1 / 0, () => 1, Buffer.from(""));
  await holds(bad, fc.array(fc.boolean(), { maxLength: 6 }), (leaf, steps) => {
    const value = steps.reduceRight((inner, list) => (list ? [0, inner] : { gone: undefined, k: inner }), leaf);
    expect(findNonJson(value, "v")?.split(" ")[0]).toBe(`v${steps.map((list) => (list ? "[1]" : ".k")).join("")}`);
  });
});

test("pages hold every item in order, within their bounds", async () => {
  await holds(
    fc.array(fc.string()),
    fc.integer({ min: 1, max: 60 }),
    fc.integer({ min: 1, max: 5 }),
    (items, bytes, count) => {
      const pages = paginate(items, bytes, count);
      expect(pages.flatMap((page) => page.items)).toEqual(items);
      for (const page of pages) {
        expect(items.slice(page.offset, page.offset + page.items.length)).toEqual(page.items);
        expect(page.items.length === 1 || (page.items.length <= count && jsonBytes(page.items) <= bytes + 1)).toBe(
          true,
        );
      }
    },
  );
});

test("in any graph and order, each stage starts and ends once, after its needs, and only with them", async () => {
  const stage = fc.record({
    needs: fc.array(fc.tuple(fc.nat(), fc.boolean()), { maxLength: 3 }),
    status: fc.constantFrom("completed", "completed", "completed", "failed", "skipped"),
  });
  await holds(
    fc.array(stage, { minLength: 1, maxLength: 12 }),
    fc.iterator(fc.nat(), { minLength: Infinity }),
    (graph, picks) => {
      const stages = graph.map(({ needs }, n) => ({
        kind: "task",
        id: `${n}`,
        needs: n === 0 ? {} : { ...needs.map(([to, optional]) => ({ stage: `${to % n}`, optional })) },
      }));
      const { run, events, apply } = planned(stages, { one: { stage: `${graph.length - 1}` } });
      const running = [];
      for (;;) {
        for (const { plan } of readyStages(run)) {
          for (const need of Object.values(plan.needs)) {
            expect(need.optional || run.stages.get(need.stage).ended.status === "completed").toBe(true);
          }
          apply({ type: "scheduled", step: plan.id });
          running.push(plan.id);
        }
        if (running.length === 0) break;
        const [step] = running.splice(picks.next().value % running.length, 1);
        const { status } = graph[step];
        const failure = status === "failed" ? [{ type: "failed", next: "stop" }] : [];
        apply({ type: "report", report: { step, facts: [...failure, { type: "ended", status }] } });
      }
      const last = run.stages.get(`${graph.length - 1}`);
      expect(outputIsLost(run)).toBe(last.report.status !== "completed");
      if (culprit(run)) expect(outputIsLost(run)).toBe(true);
      apply({ type: "closed", completed: true });
      for (const { id } of stages) {
        expect(events.filter(({ stageId }) => stageId === id).map(({ kind }) => kind)).toEqual([
          "stage:start",
          "stage:end",
        ]);
      }
    },
  );
});

test("whatever executions and lanes resend, text is delivered once, in order, and never from a replaced execution", async () => {
  const batch = fc.record({
    attempt: fc.integer({ min: 1, max: 3 }),
    from: fc.nat(),
    length: fc.nat(5),
    twice: fc.boolean(),
  });
  await holds(fc.array(fc.string({ minLength: 1 }), { minLength: 1 }), fc.array(batch), (chunks, batches) => {
    const { events, apply } = planned([{ kind: "llm", id: "s", needs: {}, models: ["m"] }], { one: { stage: "s" } });
    let [sequence, newest] = [0, 1];
    const report = (attempt, ...facts) => ({
      type: "report",
      report: { step: "s", facts, from: { runId: "r", attempt, sequence: ++sequence } },
    });
    apply({ type: "scheduled", step: "s" });
    apply(report(1, { type: "requested", model: 0 }));
    for (const { attempt, from, length, twice } of batches) {
      const start = from % chunks.length;
      const own = attempt < newest ? ["STALE".repeat(99)] : chunks.slice(start, start + length);
      const entry = report(attempt, { type: "text", offset: chunks.slice(0, start).join("").length, chunks: own });
      for (let n = twice ? 2 : 1; n > 0; n--) apply(entry);
      newest = Math.max(newest, attempt);
    }
    apply(report(3, { type: "text", offset: 0, chunks }));
    expect(events.flatMap(({ delta }) => delta ?? [])).toEqual(chunks);
  });
});

test("no run of failures is billed more than maxAttempts times, waits zero, or retries sooner than it was told", async () => {
  const failure = fc.record({
    code: fc.constantFrom("rate_limit", "transient", "schema_validation"),
    billed: fc.boolean(),
    retryAfterMs: fc.nat(60_000),
    jitter: fc.double({ min: 0, max: 1, noNaN: true }),
  });
  const retry = {
    initialInterval: 1,
    backoffCoefficient: 2,
    maximumInterval: 9,
    maximumAttempts: 20,
    nonRetryableErrorTypes: [],
  };
  await holds(fc.iterator(failure, { minLength: Infinity }), fc.integer({ min: 1, max: 5 }), (failures, maxBilled) => {
    const memory = { failures: 0, billed: 0 };
    for (const { code, jitter, ...details } of failures) {
      const { next, delayMs } = decideRetry(
        new AttemptFailure(code, "", { retryable: true, ...details }),
        memory,
        { retry, maxBilled },
        jitter,
      );
      memory.failures++;
      if (details.billed) memory.billed++;
      if (next === "stop") break;
      expect(delayMs).toBeGreaterThanOrEqual(code === "schema_validation" ? 1 : Math.max(1, details.retryAfterMs));
    }
    expect(memory.billed).toBeLessThanOrEqual(maxBilled);
    expect(memory.billed === maxBilled || memory.failures === 20).toBe(true);
  });
});

test("a day of live text stays within its allowance of batches", async () => {
  await holds(fc.integer({ min: 10, max: 1_000 }), fc.nat(2_500), (shortestMs, allowance) => {
    let sent = 0;
    for (let elapsed = 0; ; sent++) {
      elapsed += new TextPacer().intervalMs(shortestMs, sent, allowance);
      if (elapsed > 86_400_000) break;
    }
    expect(sent).toBeLessThanOrEqual(allowance);
  });
});
