import * as fc from "fast-check";
import { expect, test } from "vitest";
import { PromptCache } from "../../src/testing/simulator/prompt-cache.js";
import { simulatedOpenai } from "./simulated-openai.js";

const tokens = (count, letter) => letter.repeat(count * 4);
const user = (content) => ({ role: "user", content });

async function cacheUse(model, options = {}) {
  const { openai } = await simulatedOpenai();
  return async (input, override = {}) => {
    const { usage } = await openai.responses.create({ model, input, ...options, ...override });
    return { read: usage.input_tokens_details.cached_tokens, written: usage.input_tokens_details.cache_write_tokens };
  };
}

test("older models read the longest shared prefix, from 1,024 tokens, per model", async () => {
  const send = await cacheUse("gpt-5.4");
  expect(await send(tokens(2000, "a"))).toEqual({ read: 0, written: 0 });
  expect((await send(tokens(1023, "a") + tokens(50, "b"))).read).toBe(0);
  expect((await send(tokens(1024, "a") + tokens(50, "c"))).read).toBe(1024);
  expect((await send([user(tokens(2000, "a")), user("more")])).read).toBe(2000);
  expect((await send(tokens(2000, "a"), { model: "gpt-5.5" })).read).toBe(0);
  expect((await send(tokens(2000, "a"), { instructions: "First." })).read).toBe(0);
});

test("newer models write at the end of the newest message, and match only where they wrote", async () => {
  const send = await cacheUse("gpt-5.6-sol");
  const first = user(tokens(2000, "a"));
  expect(await send([first])).toEqual({ read: 0, written: 2000 });
  expect(await send([first, user(tokens(100, "b"))])).toEqual({ read: 2000, written: 100 });
  expect(await send(tokens(1999, "a"))).toEqual({ read: 0, written: 1999 });
});

test("in explicit mode only marked parts are written and read", async () => {
  const send = await cacheUse("gpt-6", { prompt_cache_options: { mode: "explicit" } });
  const marked = { type: "input_text", text: tokens(2000, "a"), prompt_cache_breakpoint: { mode: "explicit" } };
  const asking = (text) => [user([marked, { type: "input_text", text }])];
  expect(await send(asking("first question"))).toEqual({ read: 0, written: 2000 });
  expect(await send(asking("second question"))).toEqual({ read: 2000, written: 0 });
  expect(await send(tokens(2000, "b"))).toEqual({ read: 0, written: 0 });
});

const bill = (cache, text) => cache.bill({ model: "m", tools: [], segments: [{ role: "user", text }] }).cacheRead;

test("the prefix is the longest that any earlier prompt shares", async () => {
  const words = fc.array(fc.string({ unit: fc.constantFrom("a", "b"), maxLength: 6 }), { maxLength: 20 });
  await fc.assert(
    fc.property(words, (prompts) => {
      const cache = new PromptCache();
      for (const [i, word] of prompts.entries()) {
        let shared = word.length;
        while (shared > 0 && !prompts.slice(0, i).some((other) => other.startsWith(word.slice(0, shared)))) shared--;
        expect(bill(cache, [...word].map((letter) => tokens(1024, letter)).join(""))).toBe(shared * 1024);
      }
    }),
    { seed: 1 },
  );
});

test("the oldest prompts make way", () => {
  const cache = new PromptCache();
  for (const letter of "abcde") bill(cache, tokens(2_000_000, letter));
  expect([bill(cache, tokens(2000, "a")), bill(cache, tokens(2000, "e"))]).toEqual([0, 2000]);
});
