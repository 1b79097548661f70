import * as fc from "fast-check";
import { expect, test } from "vitest";
import { splitThinking, splitUnopenedThinking, ThinkSplitter } from "../../src/models/think-tags.js";

test.each([
  ['<think>Hm.</think>{"team":"billing"}', "Hm.", '{"team":"billing"}'],
  ["\n<think>\na < b\n\nso\n</think>\n\nYes.\n", "a < b\n\nso", "Yes.\n"],
  ["<think>\n\n</think>\n\nYes.", "", "Yes."],
  ["[THINK]a[/THINK]<thought> b</thought>[1]", "a b", "[1]"],
  ["<think>Never closed </th", "Never closed </th", ""],
  ["  Use <think> and </think>.", "", "  Use <think> and </think>."],
  [" <thin", "", " <thin"],
])("%j is the reasoning %j and the answer %j", (whole, reasoning, text) => {
  expect(splitThinking(whole)).toEqual({ reasoning, text });
});

test("where the chunks are cut makes no difference", async () => {
  const word = fc.constantFrom("<think>", "</think>", "[THINK]", "[/THINK]", "<", "</th", "[", " ", "\n", "a");
  const property = fc.property(fc.array(word), fc.integer({ min: 1, max: 9 }), (words, size) => {
    const whole = words.join("");
    const splitter = new ThinkSplitter();
    const chunks = whole.match(new RegExp(`.{1,${size}}`, "gs")) ?? [];
    const parts = [...chunks.map((chunk) => splitter.push(chunk)), splitter.end()];
    const joined = (field) => parts.map((part) => part[field]).join("");
    expect({ reasoning: joined("reasoning"), text: joined("text") }).toEqual(splitThinking(whole));
  });
  await fc.assert(property, { seed: 1, numRuns: 2000 });
});

test.each([
  ["Hm.\n</think>\n\nYes.", false, { reasoning: "Hm.", text: "Yes." }],
  ['Hm.</think>{"a":1}', true, { reasoning: "Hm.", text: '{"a":1}' }],
  ["A plan.</think>\n\nYes.", false, { reasoning: "A plan.", text: "Yes." }],
  ["A plan.</think>Yes.", false, { reasoning: "A plan.", text: "Yes." }],
  ["End it with `</think>`.", false, undefined],
  ["End it with </think> and go on.", false, undefined],
  ["Like so:\n```\n</think>\n```", false, undefined],
  ["Like so:\n<think>\n</think>\nDone.", false, undefined],
  ['{"a":"</think>{"}', true, undefined],
])("the closing tag alone in %j", (whole, wantsJson, split) => {
  expect(splitUnopenedThinking(whole, wantsJson)).toEqual(split);
});
