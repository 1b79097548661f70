import * as fc from "fast-check";
import { expect, test } from "vitest";
import { cacheBreakpoints } from "../../src/models/cache-breakpoints.js";
import { classifyError } from "../../src/models/classify-error.js";
import { AnswerScrubber } from "../../src/models/secrets.js";

const SEEDED = { seed: 1, numRuns: 500 };
const SECRET = "sk-sk-abcabcabd";
const scrubber = new AnswerScrubber([["apiKey", SECRET]]);

test("however text is cut into chunks, they join to the scrubbed answer, and innocent ones keep their boundaries", async () => {
  const piece = fc.oneof(
    fc.constantFrom("a", " ", SECRET),
    fc
      .integer({ min: 1, max: SECRET.length - 1 })
      .chain((at) => fc.constantFrom(SECRET.slice(0, at), SECRET.slice(at))),
  );
  await fc.assert(
    fc.property(fc.array(piece), (chunks) => {
      const passed = [];
      const stream = scrubber.stream((delta) => passed.push(delta));
      for (const chunk of chunks) stream.push(chunk);
      stream.end();
      expect(passed.join("")).toBe(scrubber.text(chunks.join("")));
      expect(passed.join("")).not.toContain(SECRET);
      if (!chunks.join("").includes(SECRET)) expect(passed).toEqual(chunks);
    }),
    SEEDED,
  );
});

test("a placeholder key or an ordinary header never changes an answer", () => {
  const harmless = new AnswerScrubber(Object.entries({ apiKey: "ollama", "X-Team": "customer-support" }));
  expect(harmless.text("Ask customer-support about ollama.")).toBe("Ask customer-support about ollama.");
});

test("at most four breakpoints are sent, each on a message that can carry one, the first and last among them", async () => {
  const message = fc.record({ role: fc.constantFrom("user", "assistant"), cacheBreakpoint: fc.boolean() });
  await fc.assert(
    fc.property(fc.array(message, { maxLength: 20 }), (middle) => {
      const end = { role: "user", cacheBreakpoint: true };
      const messages = [end, ...middle, end];
      const marked = [...cacheBreakpoints(messages, ({ role }) => role === "user")];
      expect(marked.length).toBeLessThanOrEqual(4);
      expect([marked[0], marked.at(-1)]).toEqual([0, messages.length - 1]);
      expect(marked.every((index) => messages[index].role === "user")).toBe(true);
    }),
    SEEDED,
  );
});

test("whatever a provider throws is classified", async () => {
  await fc.assert(
    fc.property(fc.jsonValue(), (thrown) => {
      expect(classifyError(thrown, "model").message).toMatch(/^model: /);
    }),
    SEEDED,
  );
});

test.each([
  [{ "retry-after-ms": "250", "retry-after": "9" }, 250],
  [{ "retry-after": "2" }, 2000],
  [{ "retry-after": "Wed, 21 Oct 2015 07:28:00 GMT" }, 0],
  [{ "retry-after": "soon" }, undefined],
  [{}, undefined],
])("the headers %j ask for a wait of %s ms", (headers, wait) => {
  expect(classifyError({ status: 429, headers: new Headers(headers) }, "model").retryAfterMs).toBe(wait);
});
