import { z } from "zod";
import { PATTERN_FLAGS } from "./scalar.js";
import { type JsonSchema, refusal } from "./shape.js";

/** Holds the reason why a part has no JSON form, until the walk that knows its path reaches it. */
export const REFUSED = "x-refused";

/** Where a schema that was made from a plain JSON Schema keeps what to ask for. It is the same in every copy of Restage. */
export const PLAIN_SOURCE = Symbol.for("restage.plainSource");

/** zod's own JSON Schema for what `schema` takes as input. */
export function inputJsonSchema(schema: z.ZodType & { [PLAIN_SOURCE]?: JsonSchema }): JsonSchema {
  if (schema[PLAIN_SOURCE]) return schema[PLAIN_SOURCE];
  return z.toJSONSchema(schema, {
    io: "input",
    unrepresentable: ({ zodSchema }) => standIn(zodSchema._zod.def),
    override: ({ zodSchema, jsonSchema }) => {
      const { def } = zodSchema._zod;
      if (def.type === "file") jsonSchema[REFUSED] = "a model cannot write a file. Ask for a string.";
      if (def.type !== "string") return;
      const flags = [def, ...(def.checks ?? []).map((check) => check._zod.def)]
        .map((part) => ("pattern" in part && part.pattern instanceof RegExp ? part.pattern.flags : ""))
        .join("")
        .replace(/[dgy]/g, "");
      if (flags) jsonSchema[PATTERN_FLAGS] = [...new Set(flags)].join("");
    },
  });
}

function standIn(def: z.core.$ZodTypes["_zod"]["def"]): JsonSchema | "any" {
  if (def.type === "date" && def.coerce) return { type: "string", format: "date-time" };
  if (def.type === "bigint" && def.coerce) return { type: "string", pattern: "^-?[0-9]+$" };
  if (def.type === "undefined" || def.type === "void") return { not: {} };
  // Only the fallback value has no JSON form, and the model is not shown that.
  if (def.type === "catch" || def.type === "default" || def.type === "prefault") return "any";
  return {
    [REFUSED]: `JSON has no such ${def.type} value. Ask for a string, number, array or object, and transform it.`,
  };
}

/** The schema that a `$ref` of `document` points to. */
export function referredTo(document: JsonSchema, ref: string): JsonSchema {
  const name = ref.replace("#/$defs/", "").replaceAll("~1", "/").replaceAll("~0", "~");
  const target = ref === "#" ? document : document.$defs?.[name];
  if (!target) throw refusal("", `the reference ${ref} leads nowhere.`);
  return target;
}

/** `true` and a missing schema take anything, and `false` takes nothing. */
export function asSchema(json: JsonSchema | boolean | undefined): JsonSchema {
  if (typeof json === "object") return json;
  return json === false ? { not: {} } : {};
}

/** One schema for the values that both take, as strict mode has no `allOf`. zod enforces any limit that is lost. */
function intersect(document: JsonSchema, first: JsonSchema, second: JsonSchema, path: string): JsonSchema {
  const [left, right] = [flatten(document, first, path), flatten(document, second, path)];
  for (const [union, other] of [
    [left, right],
    [right, left],
  ] as const) {
    const options = union.anyOf ?? union.oneOf ?? (Array.isArray(union.type) && union.type.map((type) => ({ type })));
    if (options) return { anyOf: options.map((option) => intersect(document, option, other, path)) };
  }
  const types = new Set([left.type, right.type].filter((type) => type !== undefined));
  if (types.has("integer")) types.delete("number");
  if (types.size > 1) return { not: {} };
  const merged: JsonSchema = { ...left, ...right, type: [...types][0] };
  const [leftValues, rightValues] = [valuesOf(left), valuesOf(right)];
  if (leftValues && rightValues) return { enum: leftValues.filter((value) => rightValues.includes(value)) };
  if (left.prefixItems || right.prefixItems) throw refusal(path, "tuples cannot be intersected. Write one tuple.");
  if (left.items && right.items) merged.items = { allOf: [left.items, right.items].flat().map(asSchema) };
  if (merged.type !== "object") return merged;
  const properties = new Map(Object.entries(left.properties ?? {}));
  for (const [name, property] of Object.entries(right.properties ?? {})) {
    const shared = properties.get(name);
    const saysNothing = Object.keys(asSchema(property)).length === 0;
    properties.set(
      name,
      shared && !saysNothing ? { allOf: [asSchema(shared), asSchema(property)] } : (shared ?? property),
    );
  }
  const required = [...(left.required ?? []), ...(right.required ?? [])];
  return { ...merged, properties: Object.fromEntries(properties), required };
}

/** Replaces a `$ref` or an intersection at the top of a schema with what it stands for. */
export function flatten(document: JsonSchema, json: JsonSchema, path: string): JsonSchema {
  const { $ref, allOf, ...own } = json;
  if ($ref) return flatten(document, { ...referredTo(document, $ref), ...own }, path);
  // Beside a type, `allOf` only lists further patterns or divisors.
  if (!allOf || json.type) return json;
  return { ...allOf.reduce((all, part) => intersect(document, all, part, path)), ...own };
}

export function valuesOf(json: JsonSchema): JsonSchema["enum"] {
  return json.const === undefined ? json.enum : [json.const];
}
