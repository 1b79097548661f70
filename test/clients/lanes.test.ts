import * as fc from "fast-check";
import { afterEach, expect, test, vi } from "vitest";
import { EarlyAttachment } from "../../activities/model-call/take-over.js";
import { TextBatches, TextPacer } from "../../activities/model-call/text-batches.js";
import { ChunkListener } from "../../src/protocol/chunk-listener.js";
import { jsonBytes } from "../../src/protocol/json.js";
import { applyEntry } from "../../src/protocol/state/apply-entry.js";
import { reasoningRoom, reportsWithin } from "../../src/protocol/state/reasoning-and-citations.js";
import { newRunState, summarise } from "../../src/protocol/state/run-state.js";
import { latch } from "../support/watch.js";

afterEach(() => vi.useRealTimers());

/** A run of model stages, each with a request open. */
function asking(count = 1) {
  const run = newRunState("p");
  const stages = Array.from({ length: count }, (_, n) => ({ kind: "llm", id: `s${n}`, needs: {}, models: ["m"] }));
  const events = applyEntry(run, { type: "planned", plan: { format: 2, stages, output: { one: {} } } }, 0);
  const report = (step, ...facts) => events.push(...applyEntry(run, { type: "report", report: { step, facts } }, 0));
  for (const { id } of stages) report(id, { type: "requested", model: 0 });
  const listen = (id) => new ChunkListener(reasoningRoom(run, run.stages.get(id)), (fact) => report(id, fact));
  return { run, events, report, listen };
}

const chunksOf = (events, kind) => events.filter((event) => event.kind === kind).map((e) => e.delta ?? e.citation);
const page = (n) => ({ url: `https://example.com/${n}`, title: `Page ${n}` });
const ENDED = { type: "ended", status: "completed" };

test("however the provider lane and crashing workers interleave, each chunk and citation comes once, in order", async () => {
  const call = fc.oneof(
    fc.tuple(fc.constantFrom("onTextDelta", "onReasoningDelta"), fc.string({ minLength: 1 })),
    fc.tuple(fc.constant("onCitation"), fc.nat(5).map(page)),
  );
  const move = fc.constantFrom("worker", "worker", "worker", "lane", "lane", "tick", "crash", "reconnect");
  const property = fc.property(
    fc.array(call),
    fc.array(move, { size: "medium" }),
    fc.boolean(),
    (calls, moves, live) => {
      vi.useFakeTimers();
      const { run, events, report, listen } = asking();
      const history = asking();
      const reading = (listener) => {
        const left = [...calls];
        return (count = 1) => {
          for (const [name, chunk] of left.splice(0, count)) listener.callbacks[name](chunk);
        };
      };
      const execution = () => {
        const write = (facts) => [report, history.report].map((to) => to("s0", ...facts));
        const journal = { memory: { textBatches: 100 }, chunks: write };
        const { lengths: recorded } = history.run.stages.get("s0").call.phase;
        const batches = new TextBatches(live ? 100 : undefined, { journal, pacer: new TextPacer(), recorded });
        return { batches, read: reading(new ChunkListener(100_000, (fact) => batches.push(fact))) };
      };
      let [worker, lane] = [execution(), reading(listen("s0"))];
      for (const next of moves) {
        if (next === "worker") worker.read();
        if (next === "lane") lane();
        if (next === "tick") vi.advanceTimersByTime(150);
        if (next === "reconnect") lane = reading(listen("s0"));
        if (next !== "crash") continue;
        vi.clearAllTimers();
        worker = execution();
      }
      worker.read(calls.length);
      worker.batches.close();
      report("s0", ENDED);

      const given = (name) => calls.filter(([each]) => each === name).map(([, chunk]) => chunk);
      const sources = [...new Map(given("onCitation").map((each) => [each.url, each])).values()];
      for (const seen of [events, history.events]) {
        expect(chunksOf(seen, "stage:llm-text-delta")).toEqual(given("onTextDelta"));
        expect(chunksOf(seen, "stage:llm-reasoning-delta")).toEqual(given("onReasoningDelta"));
        expect(chunksOf(seen, "stage:llm-citation")).toEqual(sources);
      }
      const { reasoning = "", citations = [] } = run.stages.get("s0").report;
      expect([reasoning, citations]).toEqual([given("onReasoningDelta").join(""), sources]);
    },
  );
  await fc.assert(property, { seed: 7, numRuns: 200 });
});

test("long reasoning neither delays the text after it nor uses up its batches", () => {
  const delaysAfter = (thoughts) => {
    vi.useFakeTimers();
    const sent = [];
    const chunks = (facts) => sent.push({ at: Date.now(), hasText: facts.some(({ type }) => type === "text") });
    const journal = { memory: { textBatches: 100 }, chunks };
    const batches = new TextBatches(100, { journal, pacer: new TextPacer(), recorded: {} });
    const { callbacks } = new ChunkListener(100_000, (fact) => batches.push(fact));
    const stream = (callback, count) => {
      for (let n = 0; n < count; n++) {
        callback("word ");
        vi.advanceTimersByTime(20);
      }
    };
    stream(callbacks.onReasoningDelta, thoughts);
    const began = Date.now();
    stream(callbacks.onTextDelta, 100);
    expect(sent.filter(({ hasText }) => !hasText).length).toBeLessThanOrEqual(25);
    return sent.filter(({ hasText }) => hasText).map(({ at }) => at - began);
  };
  expect(delaysAfter(5_000)).toEqual(delaysAfter(0));
});

test("only web addresses and known fields of a citation are kept", () => {
  const { events, listen } = asking();
  const citations = [{ url: "javascript:alert(1)" }, null, { ...page(1), quote: "x" }, page("long".repeat(600))];
  listen("s0").complete({ citations: [...citations, { fileId: "f", filename: "a".repeat(300) }] });
  expect(chunksOf(events, "stage:llm-citation")).toEqual([page(1), { fileId: "f", filename: `${"a".repeat(200)}…` }]);
});

test.each([1, 40])("%i stages that reason and cite without end stay within the run's limits", (count) => {
  const { run, events, report, listen } = asking(count);
  for (const id of run.stages.keys()) {
    for (const round of [0, 1]) {
      const citations = Array.from({ length: 70 }, (_, n) => page(round * 50 + n));
      listen(id).complete({ reasoning: "思".repeat(60_000), citations });
      report(id, { type: "called-tools", calls: [], usage: { input: 1, output: 1 } }, { type: "requested", model: 0 });
    }
    report(id, ENDED);
  }
  expect(chunksOf(events, "stage:llm-reasoning-delta").join("").length).toBe(count === 1 ? 100_000 : 2_000_000);
  expect(chunksOf(events, "stage:llm-citation").length).toBe(100 * count);
  const { stages } = summarise(run);
  expect(stages.s0).toMatchObject({ truncated: true, citations: expect.arrayContaining([page(0)]) });
  const bare = reportsWithin(stages, 0);
  expect(JSON.stringify(bare)).not.toMatch(/reasoning|citations/);
  expect(jsonBytes(stages) - jsonBytes(bare)).toBeLessThan(Math.min(50_000 * count, 200_000) + 40 * count);
});

test("an early attachment passes on every channel, from before the take-over is confirmed and after", async () => {
  const done = latch();
  const respond = async ({ onReasoningDelta, onCitation }) => {
    onReasoningDelta("Before.");
    onCitation(page(1));
    await done;
    onReasoningDelta("After.");
    onCitation(page(2));
    return { output: "" };
  };
  const early = new EarlyAttachment("id", { respond }, {});
  const { events, listen } = asking();
  const responding = early.respond(listen("s0").callbacks);
  done.release();
  await responding;
  expect(chunksOf(events, "stage:llm-reasoning-delta")).toEqual(["Before.", "After."]);
  expect(chunksOf(events, "stage:llm-citation")).toEqual([page(1), page(2)]);
});
