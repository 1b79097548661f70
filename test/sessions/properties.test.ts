import * as fc from "fast-check";
import { expect, test } from "vitest";
import { historyBudget } from "../../src/chat/index.js";
import { promptOf } from "../../src/chat/prompt.js";
import { admit } from "../../src/protocol/session/admit.js";
import { newSessionState, recordTurn, requestOf } from "../../src/protocol/session/state.js";
import { requestOf as chatRequest, count, through } from "../chat/turns.js";

const id = fc.constantFrom("a", "b", "c");
const message = fc.oneof(
  fc.record({ role: fc.constantFrom("user", "system"), content: fc.constant("text") }),
  fc.record({
    role: fc.constant("tool"),
    content: fc.constant("result"),
    toolCallId: fc.option(id, { nil: undefined }),
  }),
  fc.record({
    role: fc.constant("assistant"),
    content: fc.constant(""),
    toolCalls: fc.uniqueArray(id).map((ids) => ids.map((id) => ({ id, name: "t", arguments: "{}" }))),
  }),
);

test("whatever the history, each call is followed by one result, and each result follows its call", () => {
  fc.assert(
    fc.property(fc.array(message), (messages) => {
      let awaited = new Set();
      for (const sent of promptOf(chatRequest({ messages }))) {
        if (sent.role === "tool") expect(awaited.delete(sent.toolCallId)).toBe(true);
        else {
          expect(awaited.size).toBe(0);
          awaited = new Set(sent.toolCalls?.map(({ id }) => id));
        }
      }
    }),
    { seed: 1, numRuns: 1_000 },
  );
});

test("a session gives each message one turn, in the order in which it took them", () => {
  const sending = fc.record({ id: fc.nat(8).map(String), ifBusy: fc.constantFrom("queue", "interrupt", "reject") });
  fc.assert(
    fc.property(fc.array(fc.oneof(sending, fc.constantFrom("end", "regenerate")), { size: "medium" }), (steps) => {
      const state = newSessionState("epoch");
      const taken = new Set();
      const end = () => {
        if (state.line[0]) state.line[0].started = !state.line[0].stopped;
        recordTurn(state, { status: "completed", messages: [] }, 0);
      };
      for (const [index, step] of steps.entries()) {
        if (step === "end") end();
        else if (step === "regenerate") admit(state, "p/s", { id: `again-${index}`, text: "", regenerate: {} }, {});
        else if ("runId" in admit(state, "p/s", { ...step, text: step.id }, {})) taken.add(step.id);
      }
      while (state.line.length > 0) end();
      expect(state.turns.map(({ number, messages }) => [number, messages[0].content])).toEqual([
        ...[...taken].entries(),
      ]);
    }),
    { seed: 1, numRuns: 1_000 },
  );
});

test("under a budget a session's prompt fits, counting tool calls, and keeps its prefix between cuts", async () => {
  const budget = historyBudget({ tokens: 1_000, count });
  await fc.assert(
    fc.asyncProperty(fc.array(fc.integer({ min: 1, max: 600 }), { minLength: 30, maxLength: 60 }), async (sizes) => {
      const state = newSessionState("epoch");
      let before = [];
      for (const [turn, size] of sizes.entries()) {
        admit(state, "p/s", { id: `${turn}`, text: `Question ${turn}` }, {});
        const { prompt, messages } = await through(budget, requestOf(state, state.line[0]));
        const cut = messages.find(({ summary, turn }) => summary && turn !== state.cut?.turn);
        const calls = prompt.flatMap(({ toolCalls = [] }) => toolCalls.map((call) => call.arguments));
        expect(count([...prompt.map(({ content }) => content), ...calls].join(""))).toBeLessThanOrEqual(1_000);
        if (!cut) expect(prompt.slice(0, before.length)).toEqual(before);
        before = prompt;
        const toolCalls = [{ id: "c", name: "t", arguments: "a".repeat(size) }];
        const result = { role: "tool", toolCallId: "c", content: "r".repeat(size) };
        const added = [{ role: "assistant", content: "", toolCalls }, result, { role: "assistant", content: "Done." }];
        recordTurn(state, { status: "completed", messages: added, cut }, 0);
      }
    }),
    { seed: 1, numRuns: 15 },
  );
});
