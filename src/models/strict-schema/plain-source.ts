// Rewrites JSON Schema as people and tools write it into the few forms that zod writes, which `outline.ts` reads.
// The result says what to ask for, and may allow more than the original. Answers are held against the original.
import { childPath, type JsonSchema, refusal } from "./shape.js";

// biome-ignore lint/suspicious/noExplicitAny: any keyword may hold anything until it has been looked at
type Written = Record<string, any>;

interface Walk {
  root: Written;
  /** What each `$ref` met so far stands for, by its new name. */
  definitions: Map<string, JsonSchema>;
}

const TYPES = ["string", "number", "integer", "boolean", "null", "object", "array"];
const KEPT = [
  ...["enum", "const", "format", "pattern", "minLength", "maxLength", "minItems", "maxItems", "required"],
  ...["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"],
];

/** It also changes `root`, so that a validator takes its `nullable`, and no integer that has been rounded. */
export function askedForm(root: Written): JsonSchema {
  const walk: Walk = { root, definitions: new Map() };
  return { ...rewrite(walk, root, ""), $defs: Object.fromEntries(walk.definitions) };
}

export function unescapePointer(step: string): string {
  return decodeURIComponent(step).replaceAll("~1", "/").replaceAll("~0", "~");
}

function rewrite(walk: Walk, json: Written | boolean, path: string): JsonSchema {
  if (typeof json === "boolean") return json ? {} : { not: {} };
  if (typeof json !== "object" || json === null || Array.isArray(json)) throw refusal(path, "this is not a schema.");
  if (json.not === true || JSON.stringify(json.not) === "{}") return { not: {} };
  spellOutNull(json);
  boundIntegers(json);
  checkPattern(json.pattern, path);
  const each = (list: Written[]): JsonSchema[] => list.map((part) => rewrite(walk, part, path));
  const parts = [
    ownPart(walk, json, path),
    json.$ref === undefined ? {} : reference(walk, json.$ref, path),
    ...[json.anyOf, json.oneOf].map((options) => (options ? { anyOf: each(options) } : {})),
    ...each(json.allOf ?? []),
  ].filter((part) => Object.keys(part).length > 0);
  const notes = [
    json.description,
    hasCompoundValues(json) && `Exactly one of: ${JSON.stringify(json.enum ?? [json.const])}.`,
    json.default !== undefined && `Default: ${JSON.stringify(json.default)}.`,
  ];
  const description = notes.filter(Boolean).join(" ");
  return { ...(parts.length > 1 ? { allOf: parts } : parts[0]), ...(description && { description }) };
}

/** The keywords that stand in the schema itself, and not in one that it refers to or lists. */
function ownPart(walk: Walk, json: Written, path: string): JsonSchema {
  const { properties, required, additionalProperties, patternProperties, propertyNames, items, prefixItems } = json;
  const implied = (properties ?? required ?? additionalProperties) ? "object" : (items ?? prefixItems) && "array";
  const type = json.type ?? implied;
  const own: JsonSchema = Object.fromEntries(KEPT.filter((key) => key in json).map((key) => [key, json[key]]));
  if (hasCompoundValues(json)) Object.assign(own, { enum: undefined, const: undefined });
  const types: unknown[] = [type ?? []].flat();
  const unknown = types.find((each) => !TYPES.includes(`${each}`));
  if (unknown !== undefined) throw refusal(path, `there is no type ${JSON.stringify(unknown)}.`);
  if (type) own.type = type;
  const inside = (parts: Written, pathOf: (name: string) => string): Record<string, JsonSchema> =>
    Object.fromEntries(Object.entries(parts).map(([name, part]) => [name, rewrite(walk, part, pathOf(name))]));

  if (types.includes("object")) {
    if (required && !Array.isArray(required)) throw refusal(path, `"required" must be a list of names.`);
    const undeclared = Object.fromEntries((required ?? []).map((name: string) => [name, true]));
    const conditional = { ...json.then?.properties, ...json.else?.properties };
    const all = { ...properties, ...undeclared, ...conditional, ...properties };
    own.properties = inside(all, (name) => childPath(path, name));
    // A union's tag often has a default, and without it an answer would fit several options.
    const tags = Object.keys(all).filter(
      (name) => all[name].default !== undefined && all[name].default === all[name].const,
    );
    if (tags.length > 0) own.required = [...(required ?? []), ...tags];
    // An object that says nothing of its keys is a dictionary. One with `properties`, even none, has only those.
    const isDictionary = !properties && !required && !(json.anyOf ?? json.oneOf ?? json.allOf ?? json.$ref);
    const others = additionalProperties ?? (isDictionary || undefined);
    if (others) own.additionalProperties = rewrite(walk, others, childPath(path, "*"));
    if (patternProperties) own.patternProperties = inside(patternProperties, () => childPath(path, "*"));
    if (propertyNames && !properties) own.propertyNames = rewrite(walk, { type: "string", ...propertyNames }, path);
  }
  if (types.includes("array")) {
    const [first, rest] = Array.isArray(items) ? [items, json.additionalItems] : [prefixItems, items];
    if (first) own.prefixItems = Object.values(inside(first, (index) => `${path}[${index}]`));
    own.items = rewrite(walk, rest ?? !first, `${path}[]`);
  }
  return own;
}

function reference(walk: Walk, ref: unknown, path: string): JsonSchema {
  if (ref === "#") return { $ref: ref };
  if (typeof ref !== "string" || !ref.startsWith("#/")) {
    throw refusal(
      path,
      `only references within the schema, such as "#/$defs/name", are followed, and not ${JSON.stringify(ref)}.`,
    );
  }
  const steps = ref.split("/").slice(1).map(unescapePointer);
  const target = steps.reduce((parent, step) => parent?.[step], walk.root);
  if (target === undefined) throw refusal(path, `the reference ${ref} leads nowhere.`);
  const name = steps
    .join("_")
    .replace(/^(\$defs|definitions)_/, "")
    .replace(/[/~]/g, "_");
  if (!walk.definitions.has(name)) {
    // Taken first, so that a definition which refers to itself is rewritten once.
    walk.definitions.set(name, {});
    walk.definitions.set(name, rewrite(walk, target, path));
  }
  return { $ref: `#/$defs/${name}` };
}

/** OpenAPI says with `nullable` what JSON Schema says with a type. */
function spellOutNull(json: Written): void {
  if (json.nullable !== true || !json.type) return;
  json.type = [...new Set([json.type, "null"].flat())];
  if (json.enum && !json.enum.includes(null)) json.enum.push(null);
}

/** JSON has integers of any size, and one that a number cannot hold has silently become another. */
function boundIntegers(json: Written): void {
  if (![json.type].flat().includes("integer") || [json.type].flat().includes("number")) return;
  json.minimum = Math.max(json.minimum ?? Number.MIN_SAFE_INTEGER, Number.MIN_SAFE_INTEGER);
  json.maximum = Math.min(json.maximum ?? Number.MAX_SAFE_INTEGER, Number.MAX_SAFE_INTEGER);
}

/** Strict mode has no `enum` of objects or lists, so those are described. */
function hasCompoundValues(json: Written): boolean {
  return [json.const, ...(json.enum ?? [])].some((value) => typeof value === "object" && value !== null);
}

/** Python spells named groups and flags otherwise. Many languages escape marks that JavaScript's Unicode mode forbids to, such as `\_`. */
export function compilePattern(written: string): RegExp {
  const [, flags = "", source = ""] = /^(?:\(\?([ims]+)\))?(.*)$/s.exec(written.replaceAll("(?P<", "(?<")) ?? [];
  try {
    return new RegExp(source, `${flags}u`);
  } catch {
    return new RegExp(source, flags);
  }
}

function checkPattern(source: string | undefined, path: string): void {
  try {
    compilePattern(source ?? "");
  } catch {
    throw refusal(path, `/${source}/ is not a JavaScript pattern.`);
  }
}
