import { execa } from "execa";
import * as fc from "fast-check";
import picocolors from "picocolors";
import { expect, test } from "vitest";
import { eventLine } from "../../src/cli/terminal/event-line.js";
import { frame } from "../../src/cli/terminal/frame.js";
import { oneLine, plainJson, shellWord } from "../../src/cli/terminal/plain-text.js";
import { stageReport } from "../../src/cli/terminal/report.js";
import { applyEvent } from "../../src/client/run-view.js";

const colors = picocolors.createColors(false);
const CONTROL = /(?![\n\t])[\p{Cc}\u202e]/u;
const settings = { seed: 7, numRuns: 150 };

const text = fc.string({
  unit: fc.constantFrom("\u001b[2J", "\u001b]0;x\u0007", "\u009b", "\r", "\n", "\b", "\u202e", "word ", "é", "x"),
  maxLength: 40,
});
const eventsOf = (stageId, said) =>
  [
    { kind: "stage:start" },
    { kind: "stage:llm-response-created", attempt: 1, responseId: said },
    { kind: "stage:llm-reasoning-delta", attempt: 1, delta: said },
    { kind: "stage:llm-text-delta", attempt: 1, delta: said },
    { kind: "stage:llm-citation", attempt: 1, citation: { url: said, title: said } },
    {
      kind: "stage:llm-call",
      attempt: 1,
      output: { said },
      validationError: said,
      tokenUsage: { input: 1, output: 1 },
    },
    { kind: "stage:retry", attempt: 1, reason: said },
    { kind: "stage:tool-call", callId: "c", tool: said, arguments: said },
    { kind: "stage:tool-result", callId: "c", tool: said, result: said, isError: true },
    { kind: "stage:approval-requested", approvalId: said, question: said },
    { kind: "stage:warning", code: said, message: said },
    { kind: "stage:error", code: said, message: said },
  ].map((event) => ({ ...event, at: 0, stageId }));

function viewOf(events) {
  const view = new Map();
  for (const event of events) applyEvent(view, event);
  return view;
}

test("no text in any event reaches the terminal as a control code", async () => {
  await fc.assert(
    fc.property(text, text, (id, said) => {
      const events = eventsOf(id, said);
      const view = viewOf(events);
      expect(frame(said, view, { columns: 80, rows: 40, now: 0, colors })).not.toMatch(CONTROL);
      expect(stageReport(said, view.get(id), 0, colors)).not.toMatch(CONTROL);
      for (const event of events) expect(eventLine(said, event) ?? "").not.toMatch(/\p{Cc}/u);
    }),
    settings,
  );
});

test("printed JSON has no control codes and parses to the same value", async () => {
  await fc.assert(
    fc.property(fc.dictionary(text, text, { noNullPrototype: true }), (value) => {
      expect(plainJson(value, 2)).not.toMatch(CONTROL);
      expect(JSON.parse(plainJson(value, 2))).toEqual(value);
    }),
    settings,
  );
});

test("a frame fits the screen, however many stages there are and whatever they say", async () => {
  const size = fc.record({ columns: fc.integer({ min: 20, max: 120 }), rows: fc.integer({ min: 5, max: 50 }) });
  await fc.assert(
    fc.property(fc.array(text, { maxLength: 30 }), size, (texts, { columns, rows }) => {
      const view = viewOf(texts.flatMap((said, index) => eventsOf(`stage-${index}`, said)));
      const lines = frame("run", view, { columns, rows, now: 0, colors }).split("\n");
      expect(lines.length).toBeLessThan(rows);
      expect(Math.max(...lines.map((line) => line.length))).toBeLessThanOrEqual(columns);
    }),
    { ...settings, numRuns: 40 },
  );
});

test("a frame keeps a running stage in sight, with the end of its latest attempt's text", () => {
  const finished = Array.from({ length: 50 }, (_, index) => ({
    kind: "stage:end",
    stageId: `s${index}`,
    status: "completed",
  }));
  const delta = (attempt, delta) => ({ kind: "stage:llm-text-delta", stageId: "slow", attempt, delta });
  const events = [delta(1, "abandoned"), delta(2, `${"so far ".repeat(5000)}the end`), ...finished];
  const view = viewOf(events.map((event) => ({ ...event, at: 0 })));
  const drawn = frame("run", view, { columns: 60, rows: 20, now: 0, colors });
  expect(drawn).toMatch(/● slow .*attempt 2/);
  expect(drawn).toContain("the end");
  expect(drawn).not.toContain("abandoned");
});

test("an id in a suggested command is one word to the shell", async () => {
  const id = `it's $(echo no) "x"; *`;
  expect((await execa("sh", ["-c", `printf %s ${shellWord(id)}`])).stdout).toBe(id);
});

test("cutting a line never splits a character", () => {
  expect(oneLine("ab😀😀", 4)).toBe("ab…");
});

test("reasoning is shown until the answer begins, and a report has it with the sources", () => {
  const events = [
    { kind: "stage:llm-reasoning-delta", delta: "Bees \u001b[2Jwaggle" },
    { kind: "stage:llm-text-delta", delta: "They dance." },
    { kind: "stage:llm-citation", citation: { url: "https://bees.example/a", title: "Bees" } },
  ].map((event) => ({ ...event, at: 0, stageId: "write", attempt: 1 }));
  const draw = (count) => frame("r", viewOf(events.slice(0, count)), { columns: 80, rows: 40, now: 0, colors });
  expect(draw(1)).toContain("waggle");
  expect(draw(1)).not.toMatch(CONTROL);
  expect(draw(3)).toMatch(/write.*\n +They dance\.\n +cites Bees https:\/\/bees\.example\/a$/);
  expect(stageReport("r", viewOf(events).get("write"), 0, colors)).toMatch(
    /reasoning: Bees .*\n +They dance.\n +cites/,
  );
  expect(events.flatMap((event) => eventLine("r", event) ?? [])).toEqual(["write: cites Bees https://bees.example/a"]);
});
