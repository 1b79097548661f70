import { describe, expect, it } from "vitest";
import { z } from "zod";
import { parseAnswer } from "../../src/models/answer.js";
import { strictSchema } from "../../src/models/strict-schema/index.js";
import { strictModeProblem } from "../../src/testing/simulator/strict-mode.js";

const entries = (...pairs) => ({ entries: pairs.map(([key, value]) => ({ key, value })) });
const text = z.string();
const Tree = z.object({
  name: text,
  get children() {
    return z.array(Tree).optional();
  },
});
const Sum = z.lazy(() =>
  z.union([
    z.number(),
    z.object({ of: z.array(Sum), note: text.optional(), op: z.literal("add") }),
    z.object({ of: z.array(Sum), note: text.nullable(), op: z.literal("max") }),
  ]),
);
const Pet = z.discriminatedUnion("kind", [
  z.object({ kind: z.literal("cat"), name: text.optional() }),
  z.object({ kind: z.literal("dog"), name: text.nullable() }),
]);
const Named = z.object({ n: text.optional() }).meta({ id: "a/named thing" });

// Name, schema, what the model writes, what the stage returns.
const cases = [
  ["optional", z.object({ a: text.optional() }), { a: null }, {}],
  [
    "nullable and nullish",
    z.object({ a: text.nullable(), b: text.nullish() }),
    { a: null, b: null },
    { a: null, b: null },
  ],
  ["default", z.object({ a: text.default("x"), b: text.prefault("y") }), { a: null, b: null }, { a: "x", b: "y" }],
  ["catch", z.object({ a: text.refine(() => false).catch((c) => `not ${c.value}`) }), { a: "x" }, { a: "not x" }],
  ["record", z.record(text, z.object({ a: text.optional() })), entries(["k", { a: null }]), { k: {} }],
  ["record with number keys", z.record(z.number(), text), entries(["7", "x"]), { 7: "x" }],
  ["record with enum keys", z.record(z.enum(["a", "b"]), z.int()), { a: 1, b: 2 }, { a: 1, b: 2 }],
  ["partial record", z.partialRecord(z.enum(["a", "b"]), z.int()), { a: 1, b: null }, { a: 1 }],
  ["loose record", z.looseRecord(text.regex(/^x/), z.int()), entries(["x1", 1]), { x1: 1 }],
  [
    "catchall",
    z.object({ entries: text }).catchall(text),
    { entries: "e", entries_: [{ key: "k", value: "v" }] },
    { entries: "e", k: "v" },
  ],
  [
    "loose and strict objects",
    z.looseObject({ a: z.strictObject({ b: text.optional() }) }),
    { a: { b: null } },
    { a: {} },
  ],
  ["tuple of one type", z.object({ at: z.tuple([z.number(), z.number()]) }), { at: [1, 2] }, { at: [1, 2] }],
  ["mixed tuple", z.tuple([text, z.int(), z.boolean().optional()]), { value: { 0: "a", 1: 1, 2: null } }, ["a", 1]],
  ["tuple with a rest", z.tuple([text], z.int()), { value: { 0: "a", entries: [1, 2] } }, ["a", 1, 2]],
  ["root array", z.array(text), { value: ["a"] }, ["a"]],
  ["root enum of mixed types", z.literal(["a", 1, null]), { value: 1 }, 1],
  ["root union", Pet, { value: { kind: "cat", name: null } }, { kind: "cat" }],
  ["nested union", z.object({ pet: Pet }), { pet: { kind: "dog", name: null } }, { pet: { kind: "dog", name: null } }],
  ["union of array and record", z.union([z.array(text), z.record(text, text)]), { value: entries() }, {}],
  [
    "union told apart by bounds",
    z.union([z.object({ n: z.int().min(5), a: text.optional() }), z.object({ n: z.int().max(4), a: text.nullable() })]),
    { value: { n: 1, a: null } },
    { n: 1, a: null },
  ],
  [
    "recursion",
    Tree,
    { name: "a", children: [{ name: "b", children: null }] },
    { name: "a", children: [{ name: "b" }] },
  ],
  [
    "recursive union",
    Sum,
    { value: { op: "max", note: null, of: [1, { op: "add", note: null, of: [] }] } },
    { op: "max", note: null, of: [1, { op: "add", of: [] }] },
  ],
  [
    "named schema",
    z.object({ a: Named.describe("First"), b: Named.optional() }),
    { a: { n: null }, b: null },
    { a: {} },
  ],
  ["intersection", z.object({ a: text }).describe("A").and(Named), { a: "x", n: null }, { a: "x" }],
  [
    "intersection with a union",
    Pet.describe("Pet").and(Named),
    { value: { kind: "cat", name: null, n: "x" } },
    { kind: "cat", n: "x" },
  ],
  ["unknown", z.object({ a: z.unknown() }), { a: entries(["k", [1, entries()]]) }, { a: { k: [1, {}] } }],
  ["json", z.json(), { value: entries(["k", null]) }, { k: null }],
  ["never", z.object({ a: z.never().optional(), b: z.union([text, z.undefined()]) }), { b: "x" }, { b: "x" }],
  ["transform", z.object({ a: text.transform((a) => `${a}!`) }), { a: "x" }, { a: "x!" }],
  ["pipe", text.transform((a) => a.length).pipe(z.number()), { value: "abc" }, 3],
  [
    "coerce",
    z.object({ n: z.coerce.number(), at: z.coerce.date().transform((d) => d.getTime()) }),
    { n: 1, at: "1970-01-01T00:00:01Z" },
    { n: 1, at: 1000 },
  ],
  [
    "formats",
    z.object({ a: z.url(), b: z.email(), c: z.iso.date(), d: z.emoji() }),
    { a: "https://a.example", b: "a@b.example", c: "2020-01-02", d: "🙂" },
    { a: "https://a.example", b: "a@b.example", c: "2020-01-02", d: "🙂" },
  ],
];

describe("a schema under strict mode", () => {
  it.each(cases)("works with %s", async (_name, schema, wire, output) => {
    const { jsonSchema, decode } = strictSchema(schema);
    expect(strictModeProblem(jsonSchema)).toBeUndefined();
    expect(z.fromJSONSchema(jsonSchema).safeParse(wire).error).toBeUndefined();
    expect(await parseAnswer(schema, decode(wire))).toStrictEqual({ ok: true, value: output });
  });

  it("keeps the natural shape, with descriptions and bounds", () => {
    const schema = z.object({
      n: z.int().min(1).describe("Count"),
      team: z.enum(["a", "b"]).optional().describe("Who"),
    });
    expect(strictSchema(schema).jsonSchema).toEqual({
      type: "object",
      properties: {
        n: { description: "Count", type: "integer", minimum: 1 },
        team: { description: "Who", anyOf: [{ type: "string", enum: ["a", "b"] }, { type: "null" }] },
      },
      required: ["n", "team"],
      additionalProperties: false,
    });
    expect(strictSchema(schema)).toBe(strictSchema(schema));
  });

  it.each([
    [z.url().describe("Home page."), "Home page. Format: uri."],
    [text.regex(/^(?!x)\w+$/), "Must match /^(?!x)\\w+$/."],
    [text.regex(/^a.c$/s).optional().nonoptional(), "Must match /^a.c$/s."],
  ])("tells the model what strict mode cannot enforce, and enforces it: %#", async (field, description) => {
    const schema = z.object({ field });
    expect(strictSchema(schema).jsonSchema.properties).toEqual({ field: { type: "string", description } });
    expect((await parseAnswer(schema, { field: "x y" })).ok).toBe(false);
  });

  const wide = (n) => z.object(Object.fromEntries(Array.from({ length: n }, (_, i) => [`p${i}`, text])));
  const deep = (n) => (n === 0 ? text : z.object({ a: deep(n - 1) }));
  const names = (n, pad = 0) => z.enum(Array.from({ length: n }, (_, i) => String(i).padStart(pad)));

  it.each([
    [z.object({ items: z.array(z.object({ due: z.date() })) }), /At items\[\]\.due: .*date/],
    [z.object({ a: z.record(text, z.bigint().optional()) }), /At a\.\*: .*bigint/],
    [z.tuple([text, z.map(text, text)]), /At \[1\]: .*map/],
    [z.object({ a: z.file() }), /At a: .*file/],
    [z.object({ a: z.never() }), /At a: no JSON value/],
    [z.custom(), /At the root/],
    [z.object({ big: wide(5_001) }), /At big: .*5001 properties/],
    [deep(11), /At a(\.a){9}: .*10 levels/],
    [z.object({ a: names(600), b: names(401) }), /At b: .*1001 enum values/],
    [z.object({ a: names(251, 60) }), /At a: .*15000 characters/],
  ])("refuses with the path: %#", (schema, message) => {
    expect(() => strictSchema(schema)).toThrow(message);
  });

  it("accepts schemas right at the limits", () => {
    for (const schema of [wide(5_000), deep(10), names(1_000)])
      expect(strictModeProblem(strictSchema(schema).jsonSchema)).toBeUndefined();
  });

  it("treats __proto__ as an ordinary key", () => {
    const decoded = strictSchema(z.record(text, z.unknown())).decode(entries(["__proto__", entries(["admin", true])]));
    expect(Object.keys(decoded)).toEqual(["__proto__"]);
    expect(decoded.admin).toBeUndefined();
    expect(strictSchema(z.object({ constructor: text.optional() })).decode({})).toEqual({});
  });

  it("reads a deep recursive union without trying every path", () => {
    let value = 1;
    for (let depth = 0; depth < 100; depth++) value = { of: [value], note: null, op: "max" };
    expect(strictSchema(Sum).decode({ value })).toEqual(value);
  });
});

describe("a rejected answer", () => {
  const errorOf = async (schema, wire) => (await parseAnswer(schema, strictSchema(schema).decode(wire))).error;

  it("names each field, what was expected and what came", async () => {
    const schema = z.object({ team: z.enum(["billing", "tech"]), items: z.array(z.object({ n: z.number() })) });
    expect(await errorOf(schema, { team: "sales", items: [{ n: 1 }, {}] })).toBe(
      'team: expected "billing" or "tech", got "sales"; items[1].n: expected number, got nothing',
    );
  });

  it("keeps the messages of refinements, async ones too", async () => {
    const schema = z.object({ id: text.refine(async () => false, "no such order"), n: z.number("give a count") });
    expect(await errorOf(schema, { id: "a", n: "b" })).toBe("n: give a count; id: no such order");
  });

  it("explains a union by its closest option", async () => {
    const schema = z.union([text, z.object({ n: z.number(), a: text.optional() })]);
    expect(await errorOf(schema, { value: { n: "1", a: null } })).toBe('n: expected number, got "1"');
    expect(await errorOf(schema, { value: 1 })).toBe("expected string or object, got 1");
  });

  it("includes one that makes a transform throw", async () => {
    expect(
      await errorOf(
        text.transform((json) => JSON.parse(json)),
        { value: "{" },
      ),
    ).toMatch(/JSON/);
  });

  it("is described briefly, however wrong it is", async () => {
    const error = await errorOf(z.array(z.number()), { value: Array(1_000).fill("x".repeat(1_000)) });
    expect(error).toMatch(/and 992 more$/);
    expect(error.length).toBeLessThan(1_000);
  });
});
