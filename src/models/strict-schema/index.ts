import type { z } from "zod";
import { decodeAnswer } from "./decode.js";
import { outlineOf } from "./outline.js";
import { wireSchema } from "./wire.js";

export interface StrictSchema {
  /** What OpenAI's strict mode takes, for the input side of the zod schema. */
  jsonSchema: Record<string, unknown>;
  /** Turns what the model wrote into the zod schema's input. Never throws: what does not fit is left for zod to report. */
  decode(wire: unknown): unknown;
}

const compiled = new WeakMap<z.ZodType, StrictSchema>();

/** Expresses a zod schema in strict mode's subset of JSON Schema, or throws an error that names the path that cannot be. */
export function strictSchema(schema: z.ZodType): StrictSchema {
  let strict = compiled.get(schema);
  if (!strict) {
    const outline = outlineOf(schema);
    strict = { jsonSchema: wireSchema(outline), decode: (wire) => decodeAnswer(outline, wire) };
    compiled.set(schema, strict);
  }
  return strict;
}
