import * as fc from "fast-check";
import RandExp from "randexp";
import { expect, test } from "vitest";
import { z } from "zod";
import { portableRequest } from "../../src/models/portable/index.js";
import { portablePattern } from "../../src/models/portable/pattern.js";
import { firstRound } from "../../src/models/round-request.js";

const SEEDED = { seed: 1, numRuns: 500 };
const atom = fc.constantFrom(
  ...String.raw`a é - \. \/ . \d \w \s \D \S [^a] [a-c\-\]] [\s\S] (a|\d) (?:b|)`.split(" "),
);
const term = fc
  .tuple(atom, fc.constantFrom("", "", "?", "*", "+?", "{2}", "{1,2}", "{2,}"))
  .map((both) => both.join(""));
const alternative = fc
  .tuple(fc.constantFrom("^", ""), fc.array(term, { maxLength: 3 }), fc.constantFrom("$", ""))
  .map((parts) => parts.flat().join(""));
const pattern = fc.array(alternative, { minLength: 1, maxLength: 2 }).map((options) => options.join("|"));

test("text that JSON writes as it is matches a portable pattern exactly when it matches the original", async () => {
  const texts = fc.array(fc.string({ unit: fc.constantFrom(..."abé-./]1 _"), maxLength: 4 }), { minLength: 20 });
  const property = fc.property(pattern, texts, (source, samples) => {
    const matching = (expression) => samples.filter((text) => new RegExp(expression).test(text));
    expect(matching(portablePattern(source))).toEqual(matching(source));
  });
  await fc.assert(property, SEEDED);
});

test("what a portable pattern allows matches the original, whether it is read as JSON text or as the string", async () => {
  const property = fc.property(pattern, fc.iterator(fc.nat(), { minLength: Infinity }), (source, numbers) => {
    const generator = Object.assign(new RandExp(portablePattern(source)), { max: 3 });
    generator.randInt = (from, to) => from + (numbers.next().value % (to - from + 1));
    const written = generator.gen();
    for (const text of [written, JSON.parse(`"${written}"`)]) expect(text).toMatch(new RegExp(source));
  });
  await fc.assert(property, SEEDED);
});

test("what no grammar takes is described instead, in tools too, and OpenAI gets the schema unchanged", () => {
  const input = z.object({ list: z.array(z.string().regex(/^"a"$/).max(5000).nullable()) });
  const tools = [{ type: "function", name: "f", description: "F.", input }];
  const request = (model) => firstRound({ userMessage: "Hi", tools }, model);
  const { parameters } = portableRequest(request("qwen3"), "http://127.0.0.1/v1").functions[0];
  expect(parameters.properties.list.items.anyOf[0]).toEqual({
    type: "string",
    description: 'Must match /^"a"$/. At most 5000 characters.',
  });
  for (const [model, baseURL] of [
    ["openai/gpt-5.4", "http://127.0.0.1/v1"],
    ["support", "https://example.openai.azure.com/openai/v1"],
  ]) {
    expect(portableRequest(request(model), baseURL)).toEqual(request(model));
  }
});
