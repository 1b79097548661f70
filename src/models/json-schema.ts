// A plain JSON Schema becomes a zod schema where it enters, so that the rest of Restage knows one kind.
import { type SchemaObject, Validator } from "@cfworker/json-schema";
import { z } from "zod";
import { findNonJson } from "../protocol/json.js";
import { messageOf } from "../protocol/text.js";
import { askedForm, compilePattern, unescapePointer } from "./strict-schema/plain-source.js";
import { PLAIN_SOURCE } from "./strict-schema/source.js";

/** Draft 4, 7, 2019-09 or 2020-12. Only references within the schema itself are followed. */
export interface JsonSchema {
  readonly [keyword: string]: unknown;
  readonly _zod?: never;
}

const DEFINING_KEYWORDS = ["type", "properties", "$ref", "anyOf", "oneOf", "allOf", "enum", "const"];
/** An error of one of these only says that there are others below it. */
const ENCLOSING = new Set([
  "properties",
  "items",
  "prefixItems",
  "additionalItems",
  "patternProperties",
  "$ref",
  "allOf",
]);

const converted = new WeakMap<object, z.ZodType>();

/** Gives a JSON Schema's values a type, which is not checked against it. It throws if a model cannot be asked for it. */
export function jsonSchema<Value = unknown>(schema: JsonSchema): z.ZodType<Value, Value> {
  const problem = findNonJson(schema, "schema");
  if (problem) throw new TypeError(`${problem}, and a JSON Schema must be plain JSON.`);
  // Parts that are one object in the user's code must not be one here, as `askedForm` writes to them.
  const own: SchemaObject = JSON.parse(JSON.stringify(schema));
  const asked = askedForm(own);
  const validator = new Validator(own, { defaultDraft: draftOf(own), shortCircuit: false, regExp: compilePattern });
  const checked = z.unknown().check(({ value, issues }) => {
    const errors = value === undefined ? [] : validator.validate(value).errors;
    const causes = errors.filter(({ keyword }) => !ENCLOSING.has(keyword));
    for (const { instanceLocation, error: message } of causes.length > 0 ? causes : errors) {
      issues.push({ code: "custom", input: value, path: pathOf(instanceLocation), message });
    }
  });
  // The type is the caller's word.
  return Object.assign(checked as z.ZodType<Value, Value>, { [PLAIN_SOURCE]: asked });
}

/** Takes either kind of schema, and throws for anything else, such as one of zod 3. `field` is its name for users. */
export function toZod<Value, Input>(
  field: string,
  schema: z.ZodType<Value, Input> | JsonSchema,
): z.ZodType<Value, Input>;
export function toZod(field: string, schema: z.ZodType | JsonSchema): z.ZodType {
  const isObject = typeof schema === "object" && schema !== null;
  if (isObject && schema._zod) return schema;
  if (!isObject || "_def" in schema || !DEFINING_KEYWORDS.some((keyword) => keyword in schema)) {
    throw new TypeError(`"${field}" must be a zod 4 schema or a JSON Schema.`);
  }
  try {
    const known = converted.get(schema) ?? jsonSchema(schema);
    converted.set(schema, known);
    return known;
  } catch (cause) {
    throw new TypeError(`"${field}": ${messageOf(cause)}`, { cause });
  }
}

/** For a schema that names no draft. Only draft 7 and older write a tuple as a list of `items`. */
function draftOf(schema: SchemaObject): "7" | "2020-12" {
  return JSON.stringify(schema).includes('"items":[') ? "7" : "2020-12";
}

function pathOf(pointer: string): (string | number)[] {
  const steps = pointer.split("/").slice(1).map(unescapePointer);
  return steps.map((step) => (/^\d+$/.test(step) ? Number(step) : step));
}
