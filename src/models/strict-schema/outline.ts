import type { z } from "zod";
import { enumShapes, scalarShape } from "./scalar.js";
import { childPath, type Field, isNever, type JsonSchema, NULL, type Outline, refusal, type Shape } from "./shape.js";
import { asSchema, flatten, inputJsonSchema, PLAIN_SOURCE, REFUSED, referredTo, valuesOf } from "./source.js";

interface Walk {
  document: JsonSchema;
  /** The name given to each `$ref` met so far. */
  names: Map<string, string>;
  definitions: Map<string, Shape>;
  fieldNames: Set<string>;
}

const STRING: Shape = { kind: "scalar", keywords: { type: "string" } };
const ANY_NAME = "json";
const ANY: Shape = { kind: "ref", name: ANY_NAME };
const ANY_DEFINITION: Shape = {
  kind: "union",
  options: [
    STRING,
    { kind: "scalar", keywords: { type: "number" } },
    { kind: "scalar", keywords: { type: "boolean" } },
    NULL,
    { kind: "array", item: ANY },
    { kind: "object", fields: [], entries: { key: STRING, value: ANY } },
  ],
};

/** Reduces the input side of a zod schema to shapes. Throws, with the path, for a part that JSON cannot hold. */
export function outlineOf(schema: z.ZodType): Outline {
  const document = inputJsonSchema(schema);
  const walk: Walk = { document, names: new Map(), definitions: new Map(), fieldNames: new Set() };
  const root = inhabited(walk, flatten(document, document, ""), "");
  let entriesKey = "entries";
  while (walk.fieldNames.has(entriesKey)) entriesKey += "_";
  return { root, definitions: walk.definitions, entriesKey, isPlain: PLAIN_SOURCE in schema };
}

function inhabited(walk: Walk, json: JsonSchema, path: string): Shape {
  const shape = shapeOf(walk, json, path);
  if (isNever(shape)) throw refusal(path, "no JSON value fits here. Remove it or make it optional.");
  return shape;
}

function shapeOf(walk: Walk, source: JsonSchema, path: string): Shape {
  const json = source.$ref ? source : flatten(walk.document, source, path);
  if (json[REFUSED]) throw refusal(path, String(json[REFUSED]));
  const shape = undescribed(walk, json, path);
  return { ...shape, description: [json.description, shape.description].filter(Boolean).join(" ") || undefined };
}

function undescribed(walk: Walk, json: JsonSchema, path: string): Shape {
  if (json.$ref) return reference(walk, json.$ref, path);
  if (json.not) return union([]);
  const values = valuesOf(json);
  if (values) return union(enumShapes(values));
  const options = json.anyOf ?? json.oneOf;
  if (options) return union(options.map((option) => shapeOf(walk, option, path)));
  if (Array.isArray(json.type)) return union(json.type.map((type) => undescribed(walk, { ...json, type }, path)));
  if (json.type === "object") return objectShape(walk, json, path);
  if (json.type === "array") return arrayShape(walk, json, path);
  if (json.type) return scalarShape(json);
  walk.definitions.set(ANY_NAME, ANY_DEFINITION);
  return ANY;
}

function reference(walk: Walk, ref: string, path: string): Shape {
  let name = walk.names.get(ref);
  if (!name) {
    // An id from `.meta()` tells the model something, but may hold characters that a reference cannot.
    const id = /\/([A-Za-z]\w*)$/.exec(ref)?.[1] ?? "node";
    name = `${id}_${walk.names.size + 1}`;
    walk.names.set(ref, name);
    walk.definitions.set(name, inhabited(walk, referredTo(walk.document, ref), path));
  }
  return { kind: "ref", name };
}

function union(all: Shape[]): Shape {
  const options = all.flatMap((shape) =>
    shape.kind === "union" && (!shape.description || isNever(shape)) ? shape.options : [shape],
  );
  return options.length === 1 && options[0] ? options[0] : { kind: "union", options };
}

function fieldsOf(walk: Walk, json: JsonSchema, name: string, optional: boolean, path: string): Field[] {
  walk.fieldNames.add(name);
  const shape = optional ? shapeOf(walk, json, path) : inhabited(walk, json, path);
  return isNever(shape) ? [] : [{ name, shape, optional }];
}

function objectShape(walk: Walk, json: JsonSchema, path: string): Shape {
  const properties = new Map(Object.entries(json.properties ?? {}));
  const [keyPattern, patternValue] = Object.entries(json.patternProperties ?? {})[0] ?? [];
  const keys = flatten(walk.document, asSchema(json.propertyNames ?? { type: "string", pattern: keyPattern }), path);
  const values = patternValue ?? json.additionalProperties;
  // A record over known keys is an ordinary object.
  const knownKeys = valuesOf(keys) ?? (json.propertyNames ? json.required : undefined);
  for (const key of knownKeys ?? []) if (!properties.has(String(key))) properties.set(String(key), asSchema(values));
  const fields = [...properties].flatMap(([name, property]) =>
    fieldsOf(walk, asSchema(property), name, !json.required?.includes(name), childPath(path, name)),
  );
  // A loose object tolerates other keys; it does not ask for them.
  const loose = fields.length > 0 && !json.propertyNames && Object.keys(asSchema(values)).length === 0;
  if (!values || loose || (knownKeys && !json.properties) || valuesOf(keys)) return { kind: "object", fields };
  const value = shapeOf(walk, asSchema(values), childPath(path, "*"));
  if (isNever(value)) return { kind: "object", fields };
  return { kind: "object", fields, entries: { key: inhabited(walk, keys, path), value } };
}

function arrayShape(walk: Walk, json: JsonSchema, path: string): Shape {
  const { prefixItems = [], minItems, maxItems } = json;
  const rest = shapeOf(walk, asSchema([json.items].flat()[0]), `${path}[]`);
  const fields = prefixItems.flatMap((item, index) =>
    fieldsOf(walk, asSchema(item), String(index), index >= (minItems ?? 0), `${path}[${index}]`),
  );
  const items = [...fields.map((field) => field.shape), ...(isNever(rest) ? [] : [rest])];
  const [item] = items;
  if (!item) return { kind: "array", item: NULL, maxItems: 0 };
  const alike = items.length === 1 || new Set(items.map((shape) => JSON.stringify(shape))).size === 1;
  return alike
    ? { kind: "array", item, minItems, maxItems }
    : { kind: "tuple", fields, rest: isNever(rest) ? undefined : rest };
}
