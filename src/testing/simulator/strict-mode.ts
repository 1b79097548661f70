export interface JsonSchema {
  [keyword: string]: unknown;
  type?: string | string[];
  $ref?: string;
  $defs?: Record<string, JsonSchema>;
  definitions?: Record<string, JsonSchema>;
  anyOf?: JsonSchema[];
  oneOf?: JsonSchema[];
  enum?: unknown[];
  properties?: Record<string, JsonSchema>;
  required?: string[];
  items?: JsonSchema;
  minItems?: number;
  maxItems?: number;
  pattern?: string;
  format?: string;
  minLength?: number;
  maxLength?: number;
  minimum?: number;
  maximum?: number;
  exclusiveMinimum?: number;
  exclusiveMaximum?: number;
  multipleOf?: number;
}

/** The string formats that strict mode takes, each with a valid value. */
export const FORMAT_EXAMPLES: Record<string, string> = {
  "date-time": "2026-03-14T09:30:00Z",
  date: "2026-03-14",
  time: "09:30:00Z",
  duration: "P3D",
  email: "contact@example.com",
  hostname: "example.com",
  ipv4: "192.0.2.1",
  ipv6: "2001:db8::1",
  uuid: "3f2b8c1e-7a4d-4e9b-8c55-0d1e2f3a4b5c",
};

const TYPES = ["string", "number", "integer", "boolean", "null", "object", "array"];

const REFUSED_KEYWORDS = `allOf oneOf not if then else dependentRequired dependentSchemas patternProperties
  propertyNames unevaluatedProperties minProperties maxProperties prefixItems unevaluatedItems uniqueItems
  contains minContains maxContains`.split(/\s+/);

const MAX_LEVELS = 10;
const MAX_PROPERTIES = 5000;
const MAX_ENUM_VALUES = 1000;

function isSchema(value: unknown): value is JsonSchema {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

export function resolveRef(root: JsonSchema, ref: string): JsonSchema | undefined {
  const [head, ...steps] = ref.split("/");
  let node: unknown = head === "#" ? root : undefined;
  for (const step of steps) node = isSchema(node) ? node[step.replaceAll("~1", "/").replaceAll("~0", "~")] : undefined;
  return isSchema(node) ? node : undefined;
}

function hasLookaround(pattern: string): boolean {
  // Escapes and character classes go first: a "(?=" inside them is plain text.
  return /\(\?<?[=!]/.test(pattern.replace(/\\./gs, "_").replace(/\[[^\]]*\]/g, "_"));
}

function objectProblem({ properties = {}, required = [], additionalProperties }: JsonSchema): string | undefined {
  if (additionalProperties !== false) return "'additionalProperties' must be given, and be false";
  const listed = new Set(required);
  const missing = Object.keys(properties).find((key) => !listed.has(key));
  if (missing !== undefined) return `'required' must list every property, and lacks '${missing}'`;
  const extra = required.find((key) => !Object.hasOwn(properties, key));
  return extra === undefined ? undefined : `'required' lists '${extra}', which is not a property`;
}

function nodeProblem(node: JsonSchema, root: JsonSchema): string | undefined {
  const refused = REFUSED_KEYWORDS.find((keyword) => keyword in node);
  if (refused) return `'${refused}' is not permitted`;
  if (node.$ref !== undefined) {
    if (Object.keys(node).length > 1) return "'$ref' cannot have other keywords beside it";
    return resolveRef(root, node.$ref) ? undefined : `the reference '${node.$ref}' leads nowhere`;
  }
  if (node.anyOf) return node.anyOf.length > 0 ? undefined : "'anyOf' must not be empty";
  const types = [node.type ?? []].flat();
  if (types.length === 0) return "the schema must have a 'type' key";
  if (!types.every((type) => TYPES.includes(type))) return `'${node.type}' is not a valid type`;
  if (node.enum?.length === 0) return "'enum' must not be empty";
  if (node.format && !Object.hasOwn(FORMAT_EXAMPLES, node.format)) return `'${node.format}' is not a valid format`;
  if (node.pattern && hasLookaround(node.pattern)) return "regex lookaround is not supported";
  if (types.includes("array") && !isSchema(node.items)) return "an array needs one schema as its 'items'";
  return types.includes("object") ? objectProblem(node) : undefined;
}

/** Why strict mode refuses this schema, or `undefined` if it takes it. */
export function strictModeProblem(root: JsonSchema): string | undefined {
  if (root.type !== "object" || root.anyOf) return "the root must have 'type: \"object\"', and no 'anyOf'";
  let properties = 0;
  let enumValues = 0;
  const pending: { node: unknown; path: string; level: number }[] = [{ node: root, path: "#", level: 0 }];
  for (const { node, path, level } of pending) {
    if (!isSchema(node)) return `at ${path}, a schema must be an object`;
    const problem = nodeProblem(node, root);
    if (problem) return `at ${path}, ${problem}`;
    const inner = node.properties ? level + 1 : level;
    if (inner > MAX_LEVELS) return `at ${path}, objects nest more than ${MAX_LEVELS} levels deep`;
    properties += Object.keys(node.properties ?? {}).length;
    enumValues += node.enum?.length ?? 0;
    if (node.items) pending.push({ node: node.items, path: `${path}/items`, level: inner });
    for (const keyword of ["properties", "anyOf", "$defs", "definitions"] as const) {
      const childLevel = keyword === "properties" || keyword === "anyOf" ? inner : 0;
      for (const [key, child] of Object.entries(node[keyword] ?? {})) {
        pending.push({ node: child, path: `${path}/${keyword}/${key}`, level: childLevel });
      }
    }
  }
  if (properties > MAX_PROPERTIES) return `it has ${properties} properties, and the limit is ${MAX_PROPERTIES}`;
  if (enumValues > MAX_ENUM_VALUES) return `it has ${enumValues} enum values, and the limit is ${MAX_ENUM_VALUES}`;
  return undefined;
}
