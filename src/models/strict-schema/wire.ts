import { withSendableEnum } from "./scalar.js";
import {
  absenceOf,
  childPath,
  type Field,
  type JsonSchema,
  NULL,
  type Outline,
  ROOT_KEY,
  refusal,
  type Shape,
} from "./shape.js";

/** Strict mode's limits on a whole schema. */
const LIMITS = { properties: 5_000, "enum values": 1_000, "characters of names and enum values": 120_000 };
const MAX_DEPTH = 10;
const LONG_ENUM = { values: 250, characters: 15_000 };

interface Writer {
  outline: Outline;
  used: Map<keyof typeof LIMITS, number>;
  definitions: Map<string, JsonSchema>;
}

interface Place {
  path: string;
  /** How many objects enclose it. */
  depth: number;
}

/** The JSON Schema that is sent. Throws, with the path at which it happened, when one of strict mode's limits is passed. */
export function wireSchema(outline: Outline): JsonSchema {
  const writer: Writer = { outline, used: new Map(), definitions: new Map() };
  const top = { path: "", depth: 0 };
  const root =
    outline.root.kind === "object"
      ? write(writer, outline.root, top)
      : closedObject(writer, top, [[ROOT_KEY, write(writer, outline.root, { ...top, depth: 1 })]]);
  return writer.definitions.size > 0 ? { ...root, $defs: Object.fromEntries(writer.definitions) } : root;
}

function write(writer: Writer, source: Shape, place: Place): JsonSchema {
  const shape = withSendableEnum(source);
  const json = undescribed(writer, shape, place);
  if (!shape.description) return json;
  // Strict mode allows nothing beside a `$ref`.
  return { description: shape.description, ...(json.$ref ? { anyOf: [json] } : json) };
}

function undescribed(writer: Writer, shape: Shape, place: Place): JsonSchema {
  switch (shape.kind) {
    case "scalar":
      countEnum(writer, shape.keywords.enum ?? [], place);
      return shape.keywords;
    case "union":
      return { anyOf: shape.options.map((option) => write(writer, option, place)) };
    case "ref":
      define(writer, shape.name, place);
      return { $ref: `#/$defs/${shape.name}` };
    case "array":
      return {
        type: "array",
        items: write(writer, shape.item, { ...place, path: `${place.path}[]` }),
        ...(shape.minItems !== undefined && { minItems: shape.minItems }),
        ...(shape.maxItems !== undefined && { maxItems: shape.maxItems }),
      };
    case "tuple":
      return writeFields(writer, shape.fields, shape.rest, place);
    case "object": {
      const pair = Object.entries(shape.entries ?? {}).map(([name, part]) => ({ name, shape: part, optional: false }));
      return writeFields(writer, shape.fields, shape.entries && { kind: "object", fields: pair }, place);
    }
  }
}

function writeFields(writer: Writer, fields: Field[], entry: Shape | undefined, place: Place): JsonSchema {
  if (place.depth >= MAX_DEPTH) {
    throw refusal(place.path, `strict mode allows ${MAX_DEPTH} levels of objects. Flatten the schema.`);
  }
  const { outline } = writer;
  const shapes = fields.map((field): [string, Shape] => [
    field.name,
    field.optional ? orAbsent(outline, field.shape) : field.shape,
  ]);
  if (entry) shapes.push([outline.entriesKey, { kind: "array", item: entry }]);
  const inside = (name: string): Place => ({ path: childPath(place.path, name), depth: place.depth + 1 });
  return closedObject(
    writer,
    place,
    shapes.map(([name, shape]) => [name, write(writer, shape, inside(name))]),
  );
}

function orAbsent(outline: Outline, shape: Shape): Shape {
  const absence = absenceOf(outline, shape);
  if (absence === undefined) return shape;
  const absent: Shape = absence === null ? NULL : { kind: "scalar", keywords: { type: "string", enum: [absence] } };
  const options = shape.kind === "union" ? shape.options : [{ ...shape, description: undefined }];
  return { kind: "union", options: [...options, absent], description: shape.description };
}

function closedObject(writer: Writer, place: Place, properties: [string, JsonSchema][]): JsonSchema {
  const required = properties.map(([name]) => name);
  count(writer, "properties", required.length, place);
  count(writer, "characters of names and enum values", required.join("").length, place);
  return { type: "object", properties: Object.fromEntries(properties), required, additionalProperties: false };
}

function define(writer: Writer, name: string, place: Place): void {
  const shape = writer.outline.definitions.get(name);
  if (!shape || writer.definitions.has(name)) return;
  // Taken first, so that a definition which refers to itself is written once.
  writer.definitions.set(name, {});
  count(writer, "characters of names and enum values", name.length, place);
  writer.definitions.set(name, write(writer, shape, { ...place, depth: 0 }));
}

function countEnum(writer: Writer, values: unknown[], place: Place): void {
  const characters = values.join("").length;
  count(writer, "enum values", values.length, place);
  count(writer, "characters of names and enum values", characters, place);
  if (values.length > LONG_ENUM.values && characters > LONG_ENUM.characters) {
    const limit = `${LONG_ENUM.characters} characters in an enum of over ${LONG_ENUM.values} values`;
    throw refusal(place.path, `strict mode allows ${limit}. Use a string with a refinement.`);
  }
}

function count(writer: Writer, what: keyof typeof LIMITS, amount: number, place: Place): void {
  const total = (writer.used.get(what) ?? 0) + amount;
  writer.used.set(what, total);
  if (total > LIMITS[what]) {
    throw refusal(
      place.path,
      `this makes ${total} ${what}, and strict mode allows ${LIMITS[what]}. Ask for less in one stage.`,
    );
  }
}
