import * as fc from "fast-check";
import { expect, test } from "vitest";
import { z } from "zod";
import { Dice } from "../../src/testing/simulator/dice.js";
import { sampleValue } from "../../src/testing/simulator/sample-value.js";
import { ask, simulatedOpenai } from "./simulated-openai.js";

const format = (schema) => ({ format: { type: "json_schema", name: "answer", strict: true, schema } });
const object = (properties) => ({
  type: "object",
  properties,
  required: Object.keys(properties),
  additionalProperties: false,
});
const string = { type: "string" };

const tree = z.object({ name: z.string(), children: z.lazy(() => z.array(tree)), next: z.lazy(() => tree.nullable()) });
const sum = z.lazy(() => z.union([z.object({ left: sum, right: sum }), z.object({ value: z.number() })]));

test("the default answer is valid under strict mode, through unions and recursion", async () => {
  const { openai } = await simulatedOpenai();
  const schema = z.object({
    tree,
    sum,
    team: z.enum(["a", "b"]),
    kind: z.literal(7),
    tags: z.array(z.boolean()).min(5),
  });
  for (const input of "abcdefgh") {
    const { output_text } = await openai.responses.create({ ...ask, input, text: format(z.toJSONSchema(schema)) });
    expect(schema.safeParse(JSON.parse(output_text)).error).toBeUndefined();
  }
});

const scalars = fc.oneof(
  fc.constantFrom(
    ...[z.email(), z.uuid(), z.uuidv7(), z.ipv4(), z.ipv6(), z.hostname(), z.ulid(), z.base64(), z.e164()],
    ...[z.iso.datetime(), z.iso.date(), z.iso.time(), z.iso.duration()],
    z.string().regex(/^[A-Z]{3}-\d{4}$/),
    z.string().regex(/^\p{Lu}[\p{L}\p{N}]+$/u),
    z.string().regex(/^\d+$/).length(40),
    z.string().startsWith("id_").min(30),
    z.string().endsWith(".pdf").max(9),
    z.number().gt(0).lt(0.001),
    z.number().multipleOf(0.1).negative(),
    z.int().min(2 ** 52),
  ),
  fc.tuple(fc.nat(300), fc.nat(20)).map(([min, more]) =>
    z
      .string()
      .min(min)
      .max(min + more),
  ),
  fc.tuple(fc.integer(), fc.integer({ min: 1, max: 50 })).chain(([low, step]) =>
    fc.constantFrom(
      z
        .int()
        .gt(low)
        .max(low + step)
        .multipleOf(step),
      z
        .number()
        .gt(low)
        .lt(low + step / 100),
    ),
  ),
);

test("generated values meet formats, patterns and bounds", async () => {
  await fc.assert(
    fc.property(scalars, fc.string(), (schema, seed) => {
      expect(schema.safeParse(sampleValue(z.toJSONSchema(schema), new Dice(seed))).error).toBeUndefined();
    }),
    { seed: 1, numRuns: 1500 },
  );
});

test.each([object({ a: { $ref: "#" } }), object({ a: { type: "integer", minimum: 0.2, maximum: 0.8 } })])(
  "a schema that nothing fits is an error, not a wrong answer (%#)",
  async (schema) => {
    const { openai } = await simulatedOpenai();
    await expect(openai.responses.create({ ...ask, text: format(schema) })).rejects.toThrow(/found no value/);
  },
);

const nested = (levels) => (levels === 0 ? string : object({ a: nested(levels - 1) }));
const wide = (count) => object(Object.fromEntries(Array.from({ length: count }, (_, i) => [`p${i}`, string])));
const choices = (count) => object({ a: { type: "integer", enum: Array.from({ length: count }, (_, i) => i) } });

test.each([
  ["root", { type: "array", items: string }],
  ["root", { ...object({}), anyOf: [object({})] }],
  ["lacks 'a'", { ...object({ a: string }), required: [] }],
  ["additionalProperties", object({ a: { type: "object" } })],
  ["#/properties/a, 'allOf'", object({ a: { allOf: [string] } })],
  ["'oneOf'", object({ a: { oneOf: [string] } })],
  ["'not'", object({ a: { ...string, not: string } })],
  ["'if'", { ...object({}), $defs: { a: { ...string, if: string } } }],
  ["'type' key", object({ a: {} })],
  ["'items'", object({ a: { type: "array" } })],
  ["'uri'", object({ a: { ...string, format: "uri" } })],
  ["lookaround", object({ a: { ...string, pattern: "^(?!x)" } })],
  ["leads nowhere", object({ a: { $ref: "#/$defs/b" } })],
  ["beside it", object({ a: { $ref: "#", description: "x" } })],
  ["10 levels", nested(11)],
  ["5001 properties", wide(5001)],
  ["1001 enum values", choices(1001)],
])("strict mode refuses, for answers and for tools: %s", async (message, schema) => {
  const { sim, openai } = await simulatedOpenai();
  await expect(openai.responses.create({ ...ask, text: format(schema) })).rejects.toMatchObject({
    status: 400,
    code: "invalid_json_schema",
    message: expect.stringContaining(message),
  });
  const tool = { type: "function", name: "f", parameters: schema };
  await expect(openai.responses.create({ ...ask, tools: [{ ...tool, strict: true }] })).rejects.toThrow(message);
  expect(sim.ledger).toEqual([]);
  await openai.responses.create({ ...ask, tools: [{ ...tool, strict: false }], tool_choice: "none" });
});

test("strict mode takes what is at its limits, and text that only looks like a keyword", async () => {
  const { openai } = await simulatedOpenai();
  for (const schema of [nested(10), wide(5000), choices(1000), object({ not: { ...string, pattern: "^[(?=]$" } })]) {
    const { output_text } = await openai.responses.create({ ...ask, text: format(schema) });
    expect(Object.keys(JSON.parse(output_text))).toEqual(schema.required);
  }
});
