import * as fc from "fast-check";
import { countTokens } from "gpt-tokenizer/encoding/o200k_base";
import { describe, expect, test } from "vitest";
import { chooseCut } from "../../src/chat/cut-points.js";
import { historyBudget } from "../../src/chat/index.js";
import { tokenCounter } from "../../src/chat/tokens.js";
import { conversation, count, through } from "./turns.js";

const sum = (sizes: number[]) => sizes.reduce((a, b) => a + b, 0);
const NOTE = /left out/;

describe("the cut", () => {
  const sizes = fc.array(fc.integer({ min: 1, max: 500 }), { minLength: 1, maxLength: 150, size: "max" });
  const room = fc.record({
    budget: fc.constant(4000),
    pinned: fc.nat(3500),
    turn: fc.nat(2500),
    note: fc.constant(13),
  });

  test("fits the budget whenever the newest exchange does, and leaves at least half of it in use", async () => {
    await fc.assert(
      fc.property(sizes, room, (sizes, room) => {
        const used = (cut) => room.pinned + room.turn + (cut ? room.note : 0) + sum(sizes.slice(cut));
        const cut = chooseCut(sizes, room);
        expect(cut).toBeLessThan(sizes.length);
        if (used(sizes.length - 1) <= room.budget) expect(used(cut)).toBeLessThanOrEqual(room.budget);
        if (used(0) <= room.budget) expect(cut).toBe(0);
        else expect(used(cut)).toBeGreaterThanOrEqual(room.budget / 2);
      }),
      { seed: 1, numRuns: 2000 },
    );
  });

  test("stays where it is for as long as the prompt fits", async () => {
    const room = { budget: 4000, pinned: 500, turn: 100, note: 13 };
    await fc.assert(
      fc.property(sizes, (sizes) => {
        for (let turn = 1; turn < sizes.length; turn++) {
          const cut = chooseCut(sizes.slice(0, turn), room);
          const stillFits = 613 + sum(sizes.slice(cut, turn + 1)) <= room.budget;
          if (stillFits) expect(chooseCut(sizes.slice(0, turn + 1), room)).toBe(cut);
        }
      }),
      { seed: 1, numRuns: 50 },
    );
  });
});

describe("historyBudget", () => {
  test.each([
    ["routine", 4_000],
    ["new_question", 12_000],
    [undefined, 12_000],
    ["error_recovery", 20_000],
  ])("a %s turn gets %i tokens", async (turnType, budget) => {
    const { tokens } = await through(historyBudget({ count }), { turnType, messages: conversation(200) });
    expect(tokens).toBeGreaterThanOrEqual(budget / 2);
    expect(tokens).toBeLessThanOrEqual(budget);
  });

  test.each(["tool", "system", "user"])(
    "at any budget, a question, its results as %s messages and its answer stay or go together",
    async (role) => {
      const exchange = [
        { role: "user", content: "swept question" },
        ...(role === "user" ? [] : [{ role: "assistant", content: "swept: let me look" }]),
        { role, content: "swept result one".padEnd(200) },
        { role, content: "swept result two".padEnd(200) },
        { role: "assistant", content: "swept answer" },
      ];
      const messages = [...conversation(2, 100), ...exchange, ...conversation(3, 100)];
      const seen = new Set();
      for (let tokens = 1; tokens < 450; tokens++) {
        const kept = await through(historyBudget({ tokens, count }), { messages });
        seen.add(kept.messages.filter(({ content }) => content.startsWith("swept")).length);
        const dropped = kept.metadata["historyBudget.dropped"];
        expect(kept.messages.filter(({ content }) => !NOTE.test(content))).toEqual(messages.slice(dropped));
        expect(kept.messages.some(({ content }) => NOTE.test(content))).toBe(dropped > 0);
        expect(kept.metadata["historyBudget.tokens"]).toBe(kept.tokens);
      }
      expect(seen).toEqual(new Set([0, exchange.length]));
    },
  );

  test("static messages, the opening system prompt and the newest exchange outlast any budget, with a warning", async () => {
    const system = { role: "system", content: "Be brief." };
    const fixed = { role: "user", content: "The manual.", static: true };
    const history = conversation(10);
    const { messages, warnings } = await through(historyBudget({ tokens: 5, count }), {
      messages: [system, ...history.slice(0, 4), fixed, ...history.slice(4)],
    });
    expect(messages).toEqual([
      system,
      fixed,
      { role: "system", content: expect.stringMatching(NOTE), summary: true },
      ...history.slice(-2),
    ]);
    expect(warnings).toEqual([expect.stringMatching(/^over_budget/)]);
  });

  test("tool results and chunks count", async () => {
    const stage = historyBudget({ tokens: 2100, count });
    const messages = conversation(10);
    const big = "x".repeat(2000);
    expect((await through(stage, { messages })).messages).toEqual(messages);
    for (const extra of [{ toolCalls: [{ name: "t", result: big }] }, { retrievedChunks: [{ content: big }] }]) {
      expect((await through(stage, { messages, ...extra })).tokens).toBeLessThanOrEqual(2100);
    }
  });

  test("a caller's breakpoints follow their messages", async () => {
    const { prompt } = await through(historyBudget({ tokens: 1000, count }), {
      messages: conversation(10),
      cacheBreakpoints: [{ afterMessageIndex: 0 }, { afterMessageIndex: 18 }],
    });
    expect(prompt.filter((message) => message.cacheBreakpoint)).toMatchObject([conversation(10)[18]]);
  });

  test("a broken counter fails open, and bad options are refused at once", async () => {
    const broken = await through(historyBudget({ tokens: 9, count: () => Number.NaN }), { messages: conversation(5) });
    expect(broken).toMatchObject({ patch: {}, warnings: [expect.stringMatching(/^failed_open: count returned NaN/)] });
    expect(() => historyBudget({ tokens: 0 })).toThrow(/tokens/);
    expect(() => historyBudget({ tokens: { rutine: 10 } })).toThrow(/tokens/);
    expect(() => historyBudget({ budget: 10 })).toThrow(/budget/);
  });
});

describe("the default tokenizer", () => {
  test("is the real one, in short texts and long", async () => {
    const tokens = await tokenCounter(undefined);
    for (const text of ["", "Hello, world", "日本語のテキスト 🙂", "The quick brown fox jumps.\n".repeat(2000)]) {
      expect(tokens(text)).toBe(countTokens(text));
    }
  });

  test("counts special-token text, half an emoji and a megabyte with no space", async () => {
    const tokens = await tokenCounter(undefined);
    expect(tokens("<|endoftext|>")).toBeGreaterThan(1);
    expect(tokens("\ud83d")).toBeGreaterThan(0);
    for (const unit of ["a", " ", "/\n", "語"]) expect(tokens(unit.repeat(1_000_000))).toBeGreaterThan(1000);
  });
});
