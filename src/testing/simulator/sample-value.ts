import type { Dice } from "./dice.js";
import { cannotSample, sampleNumber, sampleString } from "./sample-scalar.js";
import { type JsonSchema, resolveRef } from "./strict-mode.js";

/** Below this depth a value is as small as its schema allows, which ends recursion. */
const FREE_DEPTH = 4;

/** The schemas of which a value must fit one, or `undefined` if this schema offers no choice. */
function alternatives(schema: JsonSchema, root: JsonSchema): JsonSchema[] | undefined {
  if (schema.$ref !== undefined) return [resolveRef(root, schema.$ref) ?? {}];
  if (Array.isArray(schema.type)) return schema.type.map((type) => ({ ...schema, type }));
  return schema.anyOf ?? schema.oneOf;
}

/** How deep the smallest value of each schema is: `Infinity` where recursion has no way out. */
function leastHeights(root: JsonSchema): (schema: JsonSchema) => number {
  const ofRef = new Map<string, number>();
  const height = (schema: JsonSchema): number => {
    if (schema.$ref !== undefined) {
      if (!ofRef.has(schema.$ref)) ofRef.set(schema.$ref, Infinity);
      return 1 + (ofRef.get(schema.$ref) ?? Infinity);
    }
    const choices = alternatives(schema, root);
    if (choices) return Math.min(...choices.map(height));
    if (schema.type === "object") return 1 + Math.max(0, ...Object.values(schema.properties ?? {}).map(height));
    if (schema.type !== "array") return 0;
    // Measured even when the array may be empty, so that the references in it are found.
    const item = height(schema.items ?? {});
    return schema.minItems ? 1 + item : 0;
  };
  height(root);
  for (let changed = true; changed;) {
    changed = false;
    for (const [ref, known] of ofRef) {
      const found = height(resolveRef(root, ref) ?? {});
      if (found >= known) continue;
      ofRef.set(ref, found);
      changed = true;
    }
  }
  return height;
}

/** A value that fits the schema. */
export function sampleValue(root: JsonSchema, dice: Dice): unknown {
  const height = leastHeights(root);
  if (height(root) === Infinity) throw cannotSample(root);

  function choose(choices: JsonSchema[], depth: number): JsonSchema {
    const least = Math.min(...choices.map(height));
    const allowed = choices.filter((choice) =>
      depth < FREE_DEPTH ? height(choice) < Infinity : height(choice) === least,
    );
    const present = allowed.filter((choice) => choice.type !== "null");
    return dice.pick(present.length > 0 ? present : allowed);
  }

  function sampleArray({ items = {}, minItems = 0, maxItems = Infinity }: JsonSchema, depth: number): unknown[] {
    const wanted = depth < FREE_DEPTH && height(items) < Infinity ? dice.between(2, 3) : 0;
    return Array.from({ length: Math.min(maxItems, Math.max(minItems, wanted)) }, () => sample(items, depth + 1));
  }

  function sample(schema: JsonSchema, depth: number): unknown {
    if ("const" in schema) return schema.const;
    if (schema.enum?.length) return dice.pick(schema.enum);
    const choices = alternatives(schema, root);
    // A reference counts as a step down, or one that leads back to its own `anyOf` could be followed for ever.
    if (choices) return sample(choose(choices, depth), schema.$ref === undefined ? depth : depth + 0.25);
    switch (schema.type) {
      case "object": {
        const properties = Object.entries(schema.properties ?? {});
        return Object.fromEntries(properties.map(([key, property]) => [key, sample(property, depth + 1)]));
      }
      case "array":
        return sampleArray(schema, depth);
      case "integer":
      case "number":
        return sampleNumber(schema, schema.type === "integer", dice);
      case "boolean":
        return dice.pick([true, false]);
      case "null":
        return null;
      default:
        return sampleString(schema, dice);
    }
  }

  return sample(root, 0);
}
