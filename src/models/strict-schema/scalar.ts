import type { JsonSchema, Shape } from "./shape.js";

const FORMATS = new Set(["date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"]);
const BOUNDS = ["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"] as const;

/** Lookaround, named groups, inline flags, back-references, word boundaries and Unicode properties. */
const UNSUPPORTED_SYNTAX = /\(\?[^:]|\\[1-9kbBpP]/;

/** Set on a string whose pattern has flags, which JSON Schema has no place for. */
export const PATTERN_FLAGS = "x-pattern-flags";

/** A string, number, boolean or null. What strict mode cannot enforce is said in the description instead. */
export function scalarShape(json: JsonSchema): Shape {
  const keywords: JsonSchema = { type: json.type };
  for (const bound of [...BOUNDS, "minLength", "maxLength"] as const) {
    const limit = json[bound];
    // zod bounds every integer by the safe range, which tells a model nothing.
    if (typeof limit === "number" && Math.abs(limit) !== Number.MAX_SAFE_INTEGER) keywords[bound] = limit;
  }
  const notes: string[] = [];
  const flags = json[PATTERN_FLAGS] ?? "";
  if (json.format && FORMATS.has(json.format)) keywords.format = json.format;
  for (const part of [json, ...(json.allOf ?? [])]) {
    const { pattern, multipleOf } = part;
    if (multipleOf !== undefined && multipleOf !== keywords.multipleOf) notes.push(`A multiple of ${multipleOf}.`);
    if (pattern === undefined) continue;
    if (!keywords.pattern && !flags && !UNSUPPORTED_SYNTAX.test(pattern)) keywords.pattern = pattern;
    // A known format says in a word what its own long pattern would.
    else if (part !== json || !keywords.format) notes.push(`Must match /${pattern}/${flags}.`);
  }
  if (json.format && !keywords.format && !keywords.pattern) notes.unshift(`Format: ${json.format}.`);
  return { kind: "scalar", keywords, description: notes.join(" ") || undefined };
}

/** Strict mode wants a `type` beside every `enum`, so values of several types become one option each. */
export function enumShapes(values: NonNullable<JsonSchema["enum"]>): Shape[] {
  return (["string", "number", "boolean", "null"] as const).flatMap((type): Shape[] => {
    const members = values.filter((value) => typeOf(value) === type);
    if (members.length === 0) return [];
    return [{ kind: "scalar", keywords: type === "null" ? { type } : { type, enum: members } }];
  });
}

/** OpenAI refuses an enum with a quote or a newline in it. Its values are then described, and zod enforces them. */
export function withSendableEnum(shape: Shape): Shape {
  const values = shape.kind === "scalar" ? shape.keywords.enum : undefined;
  if (!values?.some((value) => /["\n]/.test(String(value)))) return shape;
  const note = `Exactly one of: ${values.map((value) => JSON.stringify(value)).join(", ")}.`;
  const description = shape.description ? `${shape.description} ${note}` : note;
  return { kind: "scalar", keywords: { type: "string" }, description };
}

export function hasType(keywords: JsonSchema, value: unknown): boolean {
  return typeOf(value) === (keywords.type === "integer" ? "number" : keywords.type);
}

/** Whether a value of the right type keeps the limits that can tell two options of a union apart. */
export function keepsLimits(keywords: JsonSchema, value: unknown): boolean {
  if (keywords.enum) return keywords.enum.some((member) => member === value);
  if (typeof value === "string") {
    const { minLength = 0, maxLength = Infinity, pattern } = keywords;
    return value.length >= minLength && value.length <= maxLength && (!pattern || new RegExp(pattern).test(value));
  }
  if (typeof value !== "number") return true;
  const {
    minimum = -Infinity,
    maximum = Infinity,
    exclusiveMinimum = -Infinity,
    exclusiveMaximum = Infinity,
  } = keywords;
  const inRange = value >= minimum && value <= maximum;
  const inOpenRange = value > Number(exclusiveMinimum) && value < Number(exclusiveMaximum);
  return inRange && inOpenRange && (keywords.type !== "integer" || Number.isInteger(value));
}

function typeOf(value: unknown): string {
  return value === null ? "null" : typeof value;
}
