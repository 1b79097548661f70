import * as fc from "fast-check";
import { expect, test } from "vitest";
import { z } from "zod";
import { PartialAnswer } from "../../src/client/partial-answer.js";
import { strictSchema } from "../../src/models/strict-schema/index.js";

function valuesOf(schema, chunks) {
  const answer = new PartialAnswer(schema);
  return chunks.flatMap((chunk) => {
    answer.push(chunk);
    const value = answer.next();
    return value === undefined ? [] : [value];
  });
}

const byUnit = (schema, text) => valuesOf(schema, text.split(""));

/** Whether `part` can become `whole` by additions alone. */
function growsInto(part, whole) {
  if (typeof part === "string") return typeof whole === "string" && whole.startsWith(part) && part.isWellFormed();
  if (typeof part !== "object" || part === null) return part === whole;
  if (typeof whole !== "object" || whole === null || Array.isArray(part) !== Array.isArray(whole)) return false;
  return Object.entries(part).every(([key, value]) => Object.hasOwn(whole, key) && growsInto(value, whole[key]));
}

const text = fc.string({ unit: fc.constantFrom("a", " ", '"', "\\", "\n", "é", "🐝", "{"), maxLength: 6 });
const name = fc.oneof(text, fc.constantFrom("value", "entries", "key", "0", "__proto__", "constructor"));
const object = (fields) => fc.record(fields, { noNullPrototype: true });
const entries = (value) =>
  fc
    .uniqueArray(object({ key: name, value }), { selector: ({ key }) => key, maxLength: 3 })
    .map((list) => ({ entries: list }));
const literal = (schema, ...values) => fc.constant({ schema, wire: fc.constantFrom(...values) });

/** A schema, with what strict mode may write for it. */
const { shape } = fc.letrec((tie) => ({
  shape: fc.oneof(
    { maxDepth: 3, depthSize: "large" },
    fc.oneof(
      fc.constant({ schema: z.string(), wire: text }),
      literal(z.number(), 0, -12.5, 1234, 1e21),
      literal(z.boolean(), true, false),
      literal(z.enum(["a", "a a", "aé"]), "a", "a a", "aé"),
      literal(z.iso.date(), "2027-01-06"),
      literal(z.unknown(), null, "any", [1, { entries: [{ key: "k", value: ["v"] }] }]),
    ),
    tie("shape").map((item) => ({ schema: z.array(item.schema), wire: fc.array(item.wire, { maxLength: 3 }) })),
    tie("shape").map((item) => ({ schema: z.record(z.string(), item.schema), wire: entries(item.wire) })),
    fc.tuple(tie("shape"), tie("shape")).map(([one, other]) => ({
      schema: z.object({ value: one.schema, maybe: other.schema.optional() }),
      wire: object({ value: one.wire, maybe: fc.option(other.wire, { freq: 2 }) }),
    })),
    tie("shape").map((item) => ({
      schema: z.tuple([z.literal("first"), item.schema], z.literal(7)),
      wire: object({ 0: fc.constant("first"), 1: item.wire, entries: fc.array(fc.constant(7), { maxLength: 2 }) }),
    })),
    fc.tuple(tie("shape"), tie("shape")).map(([one, other]) => ({
      schema: z.union([one.schema, other.schema]),
      wire: fc.oneof(one.wire, other.wire),
    })),
    // The field that tells the options apart comes last.
    fc.tuple(tie("shape"), tie("shape")).map((options) => ({
      schema: z.union(options.map(({ schema }, n) => z.object({ body: schema, kind: z.literal(`k${n}`) }))),
      wire: fc.oneof(...options.map(({ wire }, n) => object({ body: wire, kind: fc.constant(`k${n}`) }))),
    })),
  ),
}));

test("in any chunks, the values of any schema only grow, and end as the answer", async () => {
  const answers = shape.chain(({ schema, wire }) => fc.tuple(fc.constant(schema), wire));
  const sizes = fc.array(fc.integer({ min: 1, max: 9 }), { minLength: 1 });
  const property = fc.property(answers, sizes, fc.boolean(), ([schema, wire], sizes, escaped) => {
    const isWrapped = !(schema instanceof z.ZodObject || schema instanceof z.ZodRecord);
    let json = JSON.stringify(isWrapped ? { value: wire } : wire);
    if (escaped) json = json.replace(/[^ -~]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`);
    const chunks = [];
    for (let at = 0; at < json.length; at += chunks.at(-1).length) {
      chunks.push(json.slice(at, at + sizes[chunks.length % sizes.length]));
    }
    const values = valuesOf(schema, chunks);
    const whole = strictSchema(schema).decode(JSON.parse(json));
    expect(growsInto(whole, values.at(-1)), `${JSON.stringify(values.at(-1))} ends ${json}`).toBe(true);
    for (const [index, value] of values.entries()) {
      const next = index + 1 < values.length ? values[index + 1] : whole;
      expect(growsInto(value, next), `${JSON.stringify(value)} then ${JSON.stringify(next)} of ${json}`).toBe(true);
    }
  });
  await fc.assert(property, { seed: 7, numRuns: 400 });
});

test("numbers, enums, dates and keys come whole, and a null that stands for nothing is left out", () => {
  const schema = z.object({
    n: z.number(),
    team: z.enum(["bill", "billing"]),
    on: z.iso.date(),
    note: z.string().optional(),
    owner: z.string().nullable(),
    tags: z.record(z.string(), z.string()),
  });
  const json = `{"n":125,"team":"billing","on":"2027-01-06","note":null,"owner":null,"tags":{"entries":[{"key":"ab","value":"x\\n\\ud83d\\udc1d"}]}}`;
  const head = { n: 125, team: "billing", on: "2027-01-06", owner: null };
  const values = byUnit(schema, json);
  expect(values.slice(0, 5)).toStrictEqual(
    [0, 1, 2, 3, 4].map((n) => Object.fromEntries(Object.entries(head).slice(0, n))),
  );
  expect(values.slice(5, 6)).toStrictEqual([{ ...head, tags: {} }]);
  expect(values.slice(-2).map(({ tags }) => tags)).toStrictEqual([{ ab: "x\n" }, { ab: "x\n🐝" }]);
});

test("JSON in the schema's own shape, or in a code fence, is read too", () => {
  expect(byUnit(z.array(z.tuple([z.string(), z.number()])), ' [["a",1]]')).toEqual([
    [],
    [[]],
    [[""]],
    [["a"]],
    [["a", 1]],
  ]);
  expect(byUnit(z.record(z.string(), z.number()), 'See [1].\n```json\n{"a":12}\n```')).toEqual([{}, { a: 12 }]);
});

test("what the schema does not take is never shown, and broken or endless JSON throws nothing", () => {
  const schema = z.object({ team: z.enum(["tech"]), n: z.number(), list: z.array(z.number()) });
  expect(byUnit(schema, '{"team":"sales","n":"one","list":[1,"two",3]}').at(-1)).toEqual({ list: [1] });
  expect(byUnit(schema, '{"n":1,oops "team":"tech"}')).toEqual([{}, { n: 1 }]);
  expect(valuesOf(z.json(), ['{"value":', "[".repeat(50_000), "]".repeat(50_000), "}"]).length).toBeLessThan(2);
});

const rows = Array.from({ length: 4_500 }, (_, n) => ({ key: `key ${n}`, value: { n, word: "bees" } }));
const row = z.object({ n: z.number(), word: z.string() });
test.each([
  ["text", z.string(), { value: "word ".repeat(40_000) }],
  ["list", z.array(z.object({ key: z.string(), value: row })), { value: rows }],
  ["record", z.record(z.string(), row), { entries: rows }],
])("the values of a 200 KB %s in chunks of 4 characters are under 800", (_, schema, wire) => {
  const values = valuesOf(schema, JSON.stringify(wire).match(/.{1,4}/g));
  expect(values.length).toBeGreaterThan(400);
  expect(values.length).toBeLessThan(800);
  expect(values.at(-1)).toEqual(strictSchema(schema).decode(wire));
});

test("a key that the schema does not declare is in no value, at any depth", () => {
  const answer = { a: { n: 1, thought: "SECRET" }, thought: "SECRET", b: "x" };
  const partial = new PartialAnswer(z.object({ a: z.object({ n: z.number() }), b: z.string() }));
  partial.push(JSON.stringify(answer));
  expect([partial.next(), partial.whole(answer)]).toEqual(Array(2).fill({ a: { n: 1 }, b: "x" }));
});
