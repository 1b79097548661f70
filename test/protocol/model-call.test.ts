// Properties of the model call's state machine, and of the reducer around it.
import * as fc from "fast-check";
import { expect, test } from "vitest";
import { numberCalls } from "../../activities/model-call/tool-keys.js";
import { childWorkflowId } from "../../src/protocol/identity.js";
import { MAX_SIGNALS, MAX_SIGNALS_FOR_TEXT } from "../../src/protocol/limits.js";
import { applyEntry } from "../../src/protocol/state/apply-entry.js";
import {
  IDLE,
  LATE_ID_MS,
  MAX_CRASHES,
  nextAction,
  READER_PATIENCE_MS,
  transition,
} from "../../src/protocol/state/model-call.js";
import { newRunState, summarise } from "../../src/protocol/state/run-state.js";
import { stepMemory } from "../../src/protocol/state/step-memory.js";

const holds = (...args) => fc.assert(fc.property(...args), { seed: 9, numRuns: 300 });
const usage = { input: 1, output: 2 };

const situation = fc.record({
  crashes: fc.oneof({ arbitrary: fc.nat(3), weight: 9 }, { arbitrary: fc.constant(MAX_CRASHES), weight: 1 }),
  reset: fc.constantFrom(undefined, undefined, "same-request", "changed-request"),
  reader: fc.constantFrom("ready", "ready", "refused", "none"),
  silentMs: fc.nat(2 * LATE_ID_MS),
  passedOnMs: fc.nat(2 * READER_PATIENCE_MS),
});
const request = { model: { name: "m", index: 0 }, digest: "d", step: "s" };
const phase = fc.constantFrom(
  IDLE,
  { name: "sent", request, lengths: {}, signsOfLife: 0 },
  { name: "saved", request, responseId: "r", lengths: { text: 3 } },
);

test("a request is made only when none is open, and only a saved response is attached to", async () => {
  await holds(phase, situation, (phase, situation) => {
    const { name } = nextAction(phase, situation);
    const allowed = { idle: ["request"], sent: ["wait-for-id"], saved: ["attach", "pass-on"] }[phase.name];
    expect([...allowed, "give-up"]).toContain(name);
    const canBeRead = situation.reader === "ready" && situation.reset !== "changed-request";
    if (phase.name === "saved" && canBeRead && situation.crashes < MAX_CRASHES) expect(name).toBe("attach");
  });
});

test("every wait has an end", async () => {
  await holds(phase, situation, (phase, situation) => {
    const later = { ...situation, silentMs: LATE_ID_MS, passedOnMs: READER_PATIENCE_MS };
    expect(["wait-for-id", "pass-on"]).not.toContain(nextAction(phase, later).name);
  });
});

test("through any crashes, a saved response is judged, ended by its provider, or cancelled before another is asked for", async () => {
  const fate = fc.constantFrom("crash before id", "crash after id", "unreadable", "provider fails", "rejected");
  await holds(fc.array(fc.tuple(situation, fate), { maxLength: 30 }), (executions) => {
    let now = IDLE;
    const unaccounted = new Set();
    const apply = (input) => {
      const { phase, abandoned } = transition(now, input);
      now = phase;
      unaccounted.delete(abandoned?.responseId);
    };
    for (const [n, [situation, fate]] of executions.entries()) {
      const action = nextAction(now, situation);
      if (action.name === "give-up") apply({ type: "failed", next: "retry", abandoned: true });
      if (action.name === "request") {
        expect([...unaccounted]).toEqual([]);
        apply({ type: "requested", request });
        if (fate === "crash before id") continue;
        apply({ type: "saved", responseId: `r${n}` });
        unaccounted.add(`r${n}`);
      } else if (action.name === "attach") expect([...unaccounted]).toEqual([action.response.responseId]);
      else continue;
      if (fate === "unreadable") apply({ type: "failed", next: "resume", abandoned: true });
      if (fate === "provider fails" || fate === "rejected") {
        unaccounted.clear();
        apply(fate === "rejected" ? { type: "answered", usage } : { type: "failed", next: "retry" });
      }
    }
    apply({ type: "dropped" });
    expect([now, ...unaccounted]).toEqual([IDLE]);
  });
});

/** One stage's entries, which history and the workflow both see in this order. */
function entriesOf(id, steps, status) {
  let [attempt, sequence] = [1, 0];
  const signal = (...facts) => ({
    type: "report",
    report: { step: id, facts, from: { runId: "run", attempt, sequence: ++sequence } },
  });
  const entries = steps.map((step, n) => {
    if (step === "crash") attempt++;
    const fact = {
      request: { type: "requested", model: 0, digest: "d", promptDigest: "p" },
      save: { type: "saved", responseId: `${id}-${n}` },
      text: { type: "text", offset: 0, chunks: ["a".repeat(n + 1)] },
      fail: { type: "failed", code: "transient", next: "retry", billed: true, abandoned: true },
      reject: { type: "answered", output: n, usage, validationError: "No." },
      ask: { type: "asked", approvalId: `${id}#${n}`, question: n },
    }[step];
    return fact ? signal(fact) : signal();
  });
  const ending = status ? [{ type: "report", report: { step: id, facts: [{ type: "ended", status }] } }] : [];
  return [{ type: "scheduled", step: id }, ...entries, ...ending];
}

function reduce(count, entries) {
  const ids = Array.from({ length: count }, (_, n) => `s${n}`);
  const stages = ids.map((id) => ({ kind: "llm", id, needs: {}, models: ["m"] }));
  const last = { kind: "task", id: "last", needs: { ...ids.map((stage) => ({ stage })) } };
  const plan = { format: 2, version: "1", stages: [...stages, last], output: { one: { stage: "last" } } };
  const run = newRunState("p");
  const events = [{ type: "planned", plan }, ...entries].flatMap((entry) => applyEntry(run, entry, 0));
  return { run, eventsByStage: [...ids, "last"].map((id) => events.filter(({ stageId }) => stageId === id)) };
}

test("state and each stage's events do not depend on how different stages' entries are interleaved", async () => {
  const steps = fc.array(fc.constantFrom("request", "save", "text", "fail", "reject", "ask", "crash"), {
    maxLength: 8,
  });
  const stage = fc.tuple(steps, fc.constantFrom("completed", "failed", "skipped", undefined));
  await holds(
    fc.array(stage, { minLength: 2, maxLength: 4 }),
    fc.iterator(fc.nat(), { minLength: Infinity }),
    (stages, picks) => {
      const lists = () => stages.map(([steps, status], n) => entriesOf(`s${n}`, steps, status));
      const mixed = [];
      for (let left = lists(); left.length > 0; left = left.filter((list) => list.length > 0)) {
        mixed.push(left[picks.next().value % left.length].shift());
      }
      const [one, other] = [lists().flat(), mixed].map((entries) => {
        const { run, eventsByStage } = reduce(stages.length, entries);
        const orphans = run.orphans.map(({ responseId }) => responseId).sort();
        const memories = stages.map((_, n) => stepMemory(run, `s${n}`));
        return { ...summarise(run), eventsByStage, orphans, memories, waiting: [...run.waiting.keys()].sort() };
      });
      expect(other).toEqual(one);
    },
  );
});

test("a live agent's text gives way to its other signals, so 500 rounds stay below the limit", () => {
  const { run } = reduce(1, [{ type: "scheduled", step: "s0" }]);
  let sequence = 0;
  const signal = () => {
    const report = { step: "s0", facts: [], from: { runId: "run", attempt: 1, sequence: ++sequence } };
    applyEntry(run, { type: "report", report }, 0);
  };
  for (let round = 0; round < 500; round++) {
    // Each round uses all the text that it may, and has a request, an id and a take-over.
    for (let left = stepMemory(run, "s0").call.textBatches + 3; left > 0; left--) signal();
    if (run.signals > MAX_SIGNALS_FOR_TEXT) expect(stepMemory(run, "s0").call.textBatches).toBe(0);
  }
  expect(run.signals).toBeLessThan(MAX_SIGNALS);
});

test("no two calls that succeeded share a number, and a repeat of a failed call keeps its own", async () => {
  const call = fc.record({ name: fc.constantFrom("a", "b"), n: fc.nat(1), isError: fc.boolean() });
  await holds(fc.array(fc.array(call, { minLength: 1, maxLength: 4 })), (rounds) => {
    const transcript = [];
    const succeeded = new Set();
    for (const round of rounds) {
      const toolCalls = round.map(({ name, n }) => ({ id: "", name, arguments: `{"n":${n}}` }));
      const ids = numberCalls(transcript, toolCalls).map((number, at) => `${round[at].name}${round[at].n} ${number}`);
      expect(new Set(ids).size).toBe(ids.length);
      for (const id of ids) expect(succeeded.has(id)).toBe(false);
      const [what, number] = ids[0].split(" ");
      for (let lower = 0; lower < Number(number); lower++) expect(succeeded.has(`${what} ${lower}`)).toBe(true);
      for (const [at, id] of ids.entries()) if (!round[at].isError) succeeded.add(id);
      transcript.push({ role: "assistant", toolCalls }, ...round.map(({ isError }) => ({ role: "tool", isError })));
    }
  });
});

test("children at any depth have distinct workflow ids within Temporal's limits", async () => {
  const text = (maxLength) =>
    fc.string({ unit: "grapheme", minLength: 1, maxLength: 60 }).filter((s) => s.length <= maxLength);
  await holds(text(200), fc.array(text(110), { minLength: 1, maxLength: 12 }), (root, labels) => {
    const [one, other] = [`${root}@1`, `${root}@2`].map((scope) =>
      labels.reduce((parent, label) => childWorkflowId(parent, label, 2), scope),
    );
    expect(one).not.toBe(other);
    expect(one.length).toBeLessThanOrEqual(255);
    expect(one.isWellFormed() && one.endsWith(`/${labels.at(-1)}`)).toBe(true);
  });
});
