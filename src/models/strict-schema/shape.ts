import type { z } from "zod";

export type JsonSchema = z.core.JSONSchema.JSONSchema;

export interface Field {
  name: string;
  shape: Shape;
  optional: boolean;
}

/** The values that a schema takes, reduced to the few kinds that both the wire schema and the decoder follow. */
export type Shape = { description?: string } & (
  | { kind: "scalar"; keywords: JsonSchema }
  | { kind: "array"; item: Shape; minItems?: number; maxItems?: number }
  | { kind: "tuple"; fields: Field[]; rest?: Shape }
  /** A record is an object with no fields, only `entries`. */
  | { kind: "object"; fields: Field[]; entries?: { key: Shape; value: Shape } }
  /** With no options, it takes nothing, like `z.never()`. */
  | { kind: "union"; options: Shape[] }
  | { kind: "ref"; name: string }
);

export interface Outline {
  root: Shape;
  /** What each `ref` stands for. */
  definitions: Map<string, Shape>;
  /** Whether the schema is not the user's own, so that null and absence may mean different things. */
  isPlain: boolean;
  /** The wire property for a record's entries or a tuple's rest. No field has this name, so unions stay unambiguous. */
  entriesKey: string;
}

/** Strict mode wants an object at the root, so anything else travels in this property. */
export const ROOT_KEY = "value";

export const NULL: Shape = { kind: "scalar", keywords: { type: "null" } };

export function resolve(outline: Outline, shape: Shape): Shape {
  const target = shape.kind === "ref" ? outline.definitions.get(shape.name) : undefined;
  return target ? resolve(outline, target) : shape;
}

function takesNull(outline: Outline, shape: Shape): boolean {
  const target = resolve(outline, shape);
  if (target.kind === "union") return target.options.some((option) => takesNull(outline, option));
  return target.kind === "scalar" && target.keywords.type === "null";
}

/** Strict mode requires every property. This is what the model writes for an optional one that it leaves out, if it can. */
export function absenceOf(outline: Outline, shape: Shape): null | string | undefined {
  if (!takesNull(outline, shape)) return null;
  return outline.isPlain ? "(leave out)" : undefined;
}

export function isNever(shape: Shape): boolean {
  return shape.kind === "union" && shape.options.length === 0;
}

export function childPath(path: string, name: string): string {
  return path ? `${path}.${name}` : name;
}

export function refusal(path: string, reason: string): Error {
  return new Error(`A model cannot be asked for this schema. At ${path || "the root"}: ${reason}`);
}
