import type { z } from "zod";
import { type JsonSchema, toZod } from "../models/json-schema.js";
import { strictSchema } from "../models/strict-schema/index.js";
import { messageOf } from "../protocol/text.js";
import { RESERVED_PREFIX } from "../protocol/wire.js";

/** Throws for a mistake in a definition. `where` reads like `stage "classify"`. */
export function refuse(where: string, problem: string): never {
  throw new TypeError(`Invalid ${where}: ${problem}`);
}

/** Checks an id, and gives the `where` for further checks. Slashes and brackets are kept for the paths of children. */
export function checkId(kind: string, id: unknown): string {
  const where = `${kind} ${JSON.stringify(id)}`;
  if (typeof id !== "string" || !/^[\p{L}\p{N}_][\p{L}\p{M}\p{N}_ .:-]{0,99}$/u.test(id)) {
    refuse(where, "the id must be 1 to 100 letters, digits, spaces or _ . : - and start with a letter, digit or _.");
  }
  if (id.startsWith(RESERVED_PREFIX)) refuse(where, `ids that start with "${RESERVED_PREFIX}" are Restage's own.`);
  return where;
}

/** Refuses a misspelt option, which plain JavaScript would otherwise ignore. */
export function checkKeys(where: string, options: object, known: readonly string[]): void {
  if (typeof options !== "object" || options === null) refuse(where, "its options must be an object.");
  const unknown = Object.keys(options).find((key) => !known.includes(key));
  if (unknown !== undefined) refuse(where, `there is no option "${unknown}". The options are ${known.join(", ")}.`);
}

export function checkFunction(where: string, field: string, value: unknown): void {
  if (typeof value !== "function") refuse(where, `"${field}" must be a function.`);
}

export function checkSchema(where: string, field: string, value: unknown): void {
  if (typeof value !== "object" || value === null || !("_zod" in value)) {
    refuse(where, `"${field}" must be a zod 4 schema.`);
  }
}

/** A schema that a model is asked for, which may also be a plain JSON Schema. */
export function checkAskedSchema<Value>(
  where: string,
  field: string,
  given: z.ZodType<Value> | JsonSchema,
): z.ZodType<Value> {
  let schema: z.ZodType<Value>;
  try {
    schema = toZod(field, given);
  } catch (error) {
    refuse(where, messageOf(error));
  }
  checkWith(where, field, () => strictSchema(schema));
  return schema;
}

export function checkCount(where: string, field: string, value: number, max = Number.MAX_SAFE_INTEGER): number {
  if (!Number.isInteger(value) || value < 1 || value > max) {
    const range = max < Number.MAX_SAFE_INTEGER ? `from 1 to ${max}` : "of at least 1";
    refuse(where, `"${field}" must be a whole number ${range}, not ${value}.`);
  }
  return value;
}

export function checkWith<T>(where: string, field: string, check: () => T): T {
  try {
    return check();
  } catch (error) {
    refuse(where, `"${field}": ${messageOf(error)}`);
  }
}
