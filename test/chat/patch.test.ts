import * as fc from "fast-check";
import { expect, test } from "vitest";
import { chatStage } from "../../src/chat/index.js";
import { applyPatch, diffRequest } from "../../src/chat/patch.js";
import { conversation, requestOf, through } from "./turns.js";

const word = fc.constantFrom("", "a", "b", "c");
const requests = fc
  .record({
    query: word,
    needsRetrieval: fc.boolean(),
    messages: fc.array(fc.record({ role: fc.constantFrom("user", "assistant"), content: word })),
    retrievedChunks: fc.array(fc.record({ content: word })),
    toolCalls: fc.array(fc.record({ name: fc.constant("tool"), result: word })),
    metadata: fc.dictionary(fc.constantFrom("a", "b", "constructor"), fc.oneof(word, fc.constant(null))),
  })
  .map(requestOf);

test("a patch turns any request into any other, and is empty when nothing changed", async () => {
  await fc.assert(
    fc.property(requests, requests, (before, after) => {
      expect(applyPatch(before, JSON.parse(JSON.stringify(diffRequest(before, after))))).toEqual(after);
      expect(diffRequest(before, structuredClone(before))).toEqual({});
    }),
    { seed: 1, numRuns: 500 },
  );
});

test("trimming, reordering or editing a long conversation records no message that stayed the same", async () => {
  const edit = chatStage("edit", ({ messages }) => {
    messages.splice(0, 100);
    messages.unshift(...messages.splice(500, 2));
    messages[10].content = "edited in place";
  });
  const { patch, messages } = await through(edit, { messages: conversation(500) });
  expect(messages).toHaveLength(900);
  expect(messages[10].content).toBe("edited in place");
  expect(JSON.stringify(patch).length).toBeLessThan(200);
});

test("a stage that returns some fields keeps the others", async () => {
  const rewrite = chatStage("rewrite", () => ({ query: "New" }));
  expect(await through(rewrite, { messages: conversation(1) })).toMatchObject({
    query: "New",
    messages: conversation(1),
  });
});

test.each([
  [() => "an answer?", /returned a string/],
  [() => ({ content: "an answer?" }), /content/],
  [() => ({ messages: [{ role: "robot", content: "" }] }), /messages\[0\]\.role/],
  [() => ({ metadata: { at: new Date() } }), /metadata\.at/],
])("a stage that leaves an invalid request is told what is wrong (%#)", async (run, message) => {
  await expect(through(chatStage("bad", run), {})).rejects.toThrow(message);
});

test("a stage that fails open leaves no half-made change, and does not swallow a cancel", async () => {
  const half = (request) => {
    request.messages.length = 0;
    throw new Error("broke");
  };
  const stage = chatStage("half", half, { failOpen: true });
  expect(await through(stage, { messages: conversation(1) })).toMatchObject({
    messages: conversation(1),
    warnings: ["failed_open: broke"],
  });
  await expect(through(stage, {}, AbortSignal.abort(new Error("cancelled")))).rejects.toThrow("cancelled");
});
