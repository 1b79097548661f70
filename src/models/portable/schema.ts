import { MOST_REPEATS, portablePattern } from "./pattern.js";

type Json = Record<string, unknown>;

const COUNTS = {
  minLength: "At least # characters.",
  maxLength: "At most # characters.",
  minItems: "At least # items.",
  maxItems: "At most # items.",
};

/** A strict schema from which any server can build a grammar. What none could enforce is said in the description. */
export function portableSchema(strict: Json): Json {
  const schema = { ...strict };
  const notes: string[] = [];
  if (typeof strict.pattern === "string") {
    schema.pattern = portablePattern(strict.pattern);
    if (!schema.pattern) notes.push(`Must match /${strict.pattern}/.`);
  }
  for (const [keyword, note] of Object.entries(COUNTS)) {
    if (!(Number(strict[keyword]) > MOST_REPEATS)) continue;
    schema[keyword] = undefined;
    notes.push(note.replace("#", String(strict[keyword])));
  }
  if (notes.length > 0) schema.description = [strict.description, ...notes].filter(Boolean).join(" ");

  // These are the only keywords under which a strict schema has others.
  if (strict.items) schema.items = portableSchema(Object(strict.items));
  if (Array.isArray(strict.anyOf)) schema.anyOf = strict.anyOf.map(portableSchema);
  for (const keyword of ["properties", "$defs"]) {
    if (!strict[keyword]) continue;
    const named = Object.entries<Json>(Object(strict[keyword]));
    schema[keyword] = Object.fromEntries(named.map(([name, inner]) => [name, portableSchema(inner)]));
  }
  return schema;
}

/** For a model that can be given a schema only in its prompt. */
export function schemaInWords(schema: Json): string {
  return `Answer with nothing but JSON that fits this schema:\n${JSON.stringify(schema)}`;
}
