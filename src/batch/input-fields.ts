import type { JsonSchema } from "../models/strict-schema/shape.js";
import { flatten } from "../models/strict-schema/source.js";

/** What a pipeline's input takes in one property. */
export interface InputField {
  /** Each has at most one `type`, and none is a union or a reference. */
  options: JsonSchema[];
  required: boolean;
}

export interface InputFields {
  named: Map<string, InputField>;
  /** Set when the input also takes properties that it does not name. */
  others?: InputField;
}

/** The properties of an input schema. Of a union it gives those of every option, required when all require them. */
export function inputFields(schema: JsonSchema): InputFields {
  const objects = optionsOf(schema, schema).filter(({ type }) => type === "object" || type === undefined);
  if (objects.length === 0) {
    throw new Error("A CSV row becomes an object, and this pipeline's input is not one. Use a JSONL file.");
  }
  const named = new Map<string, InputField>();
  for (const [name, property] of objects.flatMap((object) => Object.entries(object.properties ?? {}))) {
    named.set(name, {
      options: [...(named.get(name)?.options ?? []), ...optionsOf(schema, property)],
      required: objects.every((object) => object.required?.includes(name)),
    });
  }
  const others = objects.flatMap((object) => optionsOf(schema, object.additionalProperties ?? !object.properties));
  return { named, others: others.length > 0 ? { options: others, required: false } : undefined };
}

function optionsOf(document: JsonSchema, schema: JsonSchema | boolean): JsonSchema[] {
  if (typeof schema === "boolean") return schema ? [{}] : [];
  if (schema.$ref || (schema.allOf && !schema.type)) return optionsOf(document, flatten(document, schema, ""));
  const union = schema.anyOf ?? schema.oneOf;
  if (union) return union.flatMap((option) => optionsOf(document, option));
  return Array.isArray(schema.type) ? schema.type.map((type) => ({ ...schema, type })) : [schema];
}
