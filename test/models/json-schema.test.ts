import { jsonSchema, llmStage, openai, tool } from "restage";
import { expect, test } from "vitest";
import { z } from "zod";
import { z as zod3 } from "zod/v3";
import { strictSchema } from "../../src/models/strict-schema/index.js";
import { failure, PROVIDERS, serve } from "./providers.js";

const object = (properties, rest = {}) => ({ type: "object", properties, ...rest });
const text = { type: "string" };
const node = object(
  { name: text, children: { type: "array", items: { $ref: "#/definitions/Node" } } },
  { required: ["name"] },
);

/** A schema; what the model writes and what that means; and an answer that the schema forbids, with the error's path. */
const CASES = {
  "optional and nullable fields": [
    object(
      { a: text, b: { type: ["string", "null"] }, c: { ...text, nullable: true }, d: { type: "integer", default: 3 } },
      { required: ["b", "c"] },
    ),
    [
      { a: null, b: null, c: null, d: null },
      { b: null, c: null },
    ],
    [{ b: 1, c: null }, "b"],
  ],
  "Pydantic's references and options": [
    object(
      {
        unit: { allOf: [{ $ref: "#/$defs/Unit" }], description: "Of length" },
        at: { anyOf: [{ ...text, format: "date" }, { type: "null" }] },
      },
      { required: ["unit"], $defs: { Unit: { enum: ["m", "ft"], type: "string" } } },
    ),
    [{ unit: "m", at: "2030-01-31" }],
    [{ unit: "m", at: "soon" }, "at"],
  ],
  "draft 7's recursion": [
    { $schema: "http://json-schema.org/draft-07/schema#", $ref: "#/definitions/Node", definitions: { Node: node } },
    [
      { name: "a", children: [{ name: "b", children: null }] },
      { name: "a", children: [{ name: "b" }] },
    ],
    [{ name: "a", children: [{ name: 1 }] }, "children[0].name"],
  ],
  "a reference to a sibling": [
    object({ from: { ...text, minLength: 3 }, to: { $ref: "#/properties/from" } }),
    [{ from: "AMS", to: "LIS" }],
    [{ to: "X" }, "to"],
  ],
  "a dictionary": [
    object(
      { env: { type: "object", additionalProperties: text }, free: { type: "object" } },
      { required: ["env", "free"] },
    ),
    [
      { env: { entries: [{ key: "A", value: "1" }] }, free: { entries: [{ key: "n", value: 2 }] } },
      { env: { A: "1" }, free: { n: 2 } },
    ],
    [{ env: { A: 1 }, free: {} }, "env.A"],
  ],
  "draft 7's tuple": [
    { type: "array", items: [text, { type: "number" }], minItems: 2, additionalItems: false },
    [{ value: { 0: "a", 1: 1 } }, ["a", 1]],
    [["a", "b"], "[1]"],
  ],
  "one of two fields": [
    object({ id: text, name: text }, { oneOf: [{ required: ["id"] }, { required: ["name"] }] }),
    [{ value: { id: null, name: "Ada" } }, { name: "Ada" }],
    [{ id: "1", name: "Ada" }, "exactly one"],
  ],
  "what strict mode cannot say": [
    {
      properties: { n: { type: "number", not: { const: 0 } }, tags: { type: "array", items: text, uniqueItems: true } },
      required: ["n"],
    },
    [{ n: 1, tags: ["a"] }],
    [{ n: 0 }, "n"],
  ],
  "an integer that a number cannot hold": [object({ id: { type: "integer" } }), [{ id: 5 }], [{ id: 2 ** 60 }, "id"]],
  "a field for which null is not absence": [
    object({ owner: { type: ["string", "null"] }, team: { type: ["string", "null"] } }),
    [{ owner: "(leave out)", team: null }, { team: null }],
    [{ owner: 1 }, "owner"],
  ],
  "an option that takes nothing": [object({ a: { anyOf: [{ not: {} }, text] } }), [{ a: null }, {}], [{ a: 1 }, "a"]],
  "an enum of objects": [object({ a: { enum: [{ n: 1 }, [1]] } }), [{ a: [1] }], [{ a: [2] }, "a"]],
  "Python's named groups and flags": [
    object({ a: { ...text, pattern: "(?i)^(?P<y>b)$" } }),
    [{ a: "B" }],
    [{ a: "c" }, "a"],
  ],
  "a pattern from Python": [
    object({ id: { ...text, pattern: "^a\\-\\_\\d$" } }),
    [{ id: "a-_1" }],
    [{ id: "b" }, "id"],
  ],
};

test.each(Object.entries(CASES))("%s", async (_, [outputSchema, [written, meant = written], [forbidden, where]]) => {
  const { sim, model } = await serve(PROVIDERS[0]);
  const before = structuredClone(outputSchema);
  sim.next({ json: written }, { json: forbidden });
  const ask = () => model.respond({ userMessage: "Go.", outputSchema });

  expect((await ask()).output).toEqual(meant);
  expect(await failure(ask())).toMatchObject({ code: "schema_validation", message: expect.stringContaining(where) });
  expect(outputSchema).toEqual(before);
});

test("a tool takes one, with its descriptions, and is not run on arguments that it forbids", async () => {
  const { sim, model } = await serve(PROVIDERS[0]);
  const given = [];
  const input = object(
    { path: { ...text, description: "Where the file is" }, lines: { type: "integer", minimum: 1 } },
    { required: ["path"] },
  );
  const read = tool("read", { description: "", input, run: (args) => given.push(args) });
  const now = { type: "function", name: "now", description: "", input: object({}), run: (args) => given.push(args) };
  const calls = [
    { path: "a", lines: null },
    { path: "b", lines: 0 },
  ].map((args) => ({ name: "read", arguments: args }));
  sim.next({ toolCalls: [...calls, { name: "now", arguments: {} }] }, "Done.");
  await model.respond({ userMessage: "Go.", tools: [read, now] });

  expect(given).toEqual([{ path: "a" }, {}]);
  expect(JSON.stringify(sim.ledger[0].request.body.tools)).toContain("Where the file is");
  expect(sim.ledger[1].request.toolResults[1].output).toContain("lines");
});

test.each([
  [object({ a: { $ref: "https://127.0.0.1/a.json" } }), /At a: only references within/],
  [object({ a: { $ref: "#/$defs/Gone" } }), /At a: the reference #\/\$defs\/Gone leads nowhere/],
  [object({ a: object({ b: { type: "str" } }) }), /At a.b: there is no type "str"/],
  [object({ a: "string" }), /At a: this is not a schema/],
  [object({ a: { ...text, pattern: "(" } }), /At a: .* not a JavaScript pattern/],
  [object({ a: z.string() }), /must be plain JSON/],
  [{ name: z.string() }, /must be a zod 4 schema or a JSON Schema/],
])("a schema that cannot be used is refused where it is written: %#", (output, message) => {
  expect(() => llmStage("s", { model: openai("m"), prompt: "", output })).toThrow(message);
});

test("respond says of a zod 3 schema what llmStage says", async () => {
  const { sim, model } = await serve(PROVIDERS[0]);
  const old = zod3.object({ a: zod3.string() });
  const tools = [{ type: "function", name: "t", description: "", input: old }];
  expect(() => llmStage("s", { model, prompt: "", output: old })).toThrow("must be a zod 4 schema");
  for (const request of [{ outputSchema: old }, { tools }]) {
    expect((await failure(model.respond({ userMessage: "Go.", ...request }))).message).toContain(
      "must be a zod 4 schema",
    );
  }
  expect(sim.requests).toEqual([]);
});

test("JSON in a Markdown fence is the answer, unless words stand around it", async () => {
  const { sim, model } = await serve(PROVIDERS[0]);
  const fenced = '```json\n{"team":"```"}\n```';
  sim.next(`\n${fenced}\n`, `Not this:\n${fenced}`);
  const ask = () => model.respond({ userMessage: "Go.", outputSchema: z.object({ team: z.string() }) });

  expect((await ask()).output).toEqual({ team: "```" });
  expect((await failure(ask())).code).toBe("schema_validation");
});

test("a tag with a default must be written, and a property that only a condition declares can be", () => {
  const schema = jsonSchema(
    object({ kind: { const: "cat", default: "cat" } }, { if: { required: ["kind"] }, else: object({ why: text }) }),
  );
  expect(strictSchema(schema).jsonSchema.properties).toMatchObject({
    kind: { type: "string", enum: ["cat"] },
    why: { anyOf: [text, { type: "null" }] },
  });
});
