import * as fc from "fast-check";
import { expect, it } from "vitest";
import { z } from "zod";
import { strictSchema } from "../../src/models/strict-schema/index.js";
import { Dice } from "../../src/testing/simulator/dice.js";
import { sampleValue } from "../../src/testing/simulator/sample-value.js";
import { strictModeProblem } from "../../src/testing/simulator/strict-mode.js";

// A sample is a schema, a value that it takes, and that value as docs/schemas.md says a model writes it.
const scalar = (schema, values) => values.map((value) => ({ schema, value, wire: value }));
const key = fc.constantFrom("a", "b", "value", "key", "two words");
const { sample } = fc.letrec((tie) => ({
  sample: fc.oneof(
    { maxDepth: 3, depthSize: "large" },
    fc.oneof(
      scalar(z.string(), fc.string()),
      scalar(z.int().min(0), fc.nat()),
      scalar(z.boolean().nullable(), fc.constantFrom(true, null)),
      scalar(z.enum(["x", "y"]).describe("A letter"), fc.constantFrom("x", "y")),
    ),
    tie("sample").map((item) => ({ schema: z.array(item.schema), value: [item.value], wire: [item.wire] })),
    fc.tuple(key, tie("sample")).map(([name, item]) => ({
      schema: z.record(z.string(), item.schema),
      value: { [name]: item.value },
      wire: { entries: [{ key: name, value: item.wire }] },
    })),
    tie("sample").map((item) => ({
      schema: z.tuple([z.literal("head"), item.schema]),
      value: ["head", item.value],
      wire: { 0: "head", 1: item.wire },
    })),
    fc.tuple(tie("sample"), tie("sample"), fc.boolean()).map(([chosen, other, first]) => ({
      ...chosen,
      schema: z.union(first ? [chosen.schema, other.schema] : [other.schema, chosen.schema]),
    })),
    fc.dictionary(key, fc.tuple(tie("sample"), fc.constantFrom("required", "present", "absent"))).map(objectSample),
  ),
}));

function objectSample(fields) {
  const [shape, value, wire] = [{}, {}, {}];
  for (const [name, [field, presence]] of Object.entries(fields)) {
    shape[name] = presence === "required" ? field.schema : field.schema.optional();
    const absent = presence === "absent" && !field.schema.safeParse(null).success;
    wire[name] = absent ? null : field.wire;
    if (!absent) value[name] = field.value;
  }
  return { schema: z.object(shape), value, wire };
}

const rooted = ({ schema, wire }) => (["object", "record"].includes(schema.def.type) ? wire : { value: wire });
const options = { seed: 1, numRuns: 400 };

it("gives back the value that the model meant", async () => {
  await fc.assert(
    fc.property(sample, (drawn) => {
      const { jsonSchema, decode } = strictSchema(drawn.schema);
      expect(z.fromJSONSchema(jsonSchema).safeParse(rooted(drawn)).error).toBeUndefined();
      expect(decode(rooted(drawn))).toEqual(drawn.value);
    }),
    options,
  );
});

it("asks for what strict mode takes, and accepts whatever strict mode then writes", async () => {
  await fc.assert(
    fc.property(sample, fc.string(), ({ schema }, seed) => {
      const { jsonSchema, decode } = strictSchema(schema);
      expect(strictModeProblem(jsonSchema)).toBeUndefined();
      expect(schema.safeParse(decode(sampleValue(jsonSchema, new Dice(seed)))).error).toBeUndefined();
    }),
    options,
  );
});

it("lets an answer in the natural shape through", async () => {
  await fc.assert(
    fc.property(sample, ({ schema, value }) => {
      const field = z.object({ field: schema });
      expect(strictSchema(field).decode({ field: value })).toEqual({ field: value });
    }),
    options,
  );
});

it("never throws, whatever the model writes", async () => {
  await fc.assert(
    fc.property(sample, fc.jsonValue(), ({ schema }, wire) => {
      expect(strictSchema(schema).decode(wire)).toBeDefined();
    }),
    options,
  );
});
