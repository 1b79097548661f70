import type { z } from "zod";
import { messageOf, shorten } from "../protocol/text.js";
import type { LlmResponse } from "./model.js";
import { ModelError } from "./model-error.js";
import { strictSchema } from "./strict-schema/index.js";

type Issue = z.core.$ZodIssue;
type Path = readonly PropertyKey[];

const MAX_ISSUES = 8;
const MAX_ISSUE_LENGTH = 240;
const MAX_VALUE_LENGTH = 60;

/** `raw` is what the schema was given, and `value` is what came out of its transforms. */
export type ValidatedAnswer = { raw: unknown } & ({ ok: true; value: unknown } | { ok: false; error: string });

/** Checks any model's final answer against a schema. Without a schema, the answer must be text. */
export async function validateAnswer(
  schema: z.ZodType | undefined,
  { output, rawOutput }: Pick<LlmResponse<unknown>, "output" | "rawOutput">,
): Promise<ValidatedAnswer> {
  // The model has applied the schema already, and a transform must not run twice.
  if (rawOutput !== undefined) return { ok: true, raw: rawOutput, value: output };
  if (!schema) {
    if (typeof output === "string") return { ok: true, raw: output, value: output };
    throw new ModelError("no_answer", `The model's "output" must be text when there is no schema.`);
  }
  // A model of the user's own may give the value, or the text of its JSON.
  const json = typeof output === "string" ? parseJson(unfenced(output)) : undefined;
  return validateValue(schema, json === undefined ? output : json);
}

/** Checks the text that a provider wrote for the strict form of a schema, which is what built-in models send. */
export async function validateStrictAnswer(schema: z.ZodType, text: string): Promise<ValidatedAnswer> {
  const json = parseJson(unfenced(text));
  if (json === undefined) return { ok: false, raw: text, error: "The answer is not valid JSON." };
  return validateValue(schema, strictSchema(schema).decode(json));
}

async function validateValue(schema: z.ZodType, raw: unknown): Promise<ValidatedAnswer> {
  return { raw, ...(await parseAnswer(schema, raw)) };
}

/** A server without strict mode may put the JSON in a Markdown fence. With words around that, it is not clear what is meant. */
function unfenced(text: string): string {
  const trimmed = text.trim();
  const opening = /^```(json)?\s/i.exec(trimmed)?.[0];
  return opening && trimmed.endsWith("```") ? trimmed.slice(opening.length, -3) : text;
}

/** The value of some JSON text, or undefined if it is not JSON. */
export function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

/** Checks decoded JSON against a schema. Refinements may be async, and transforms run once. */
export async function parseAnswer<T>(
  schema: z.ZodType<T>,
  raw: unknown,
): Promise<{ ok: true; value: T } | { ok: false; error: string }> {
  try {
    const result = await schema.safeParseAsync(raw);
    return result.success ? { ok: true, value: result.data } : { ok: false, error: describeIssues(result.error, raw) };
  } catch (error) {
    // zod lets a transform's exception through, and `JSON.parse` or `new URL` throws because of what the model wrote.
    return { ok: false, error: shorten(messageOf(error), MAX_ISSUE_LENGTH) };
  }
}

/** One bounded line for a person or a model: `team: expected "billing" or "tech", got "sales"; items[2].n: …`. */
export function describeIssues(error: z.ZodError, value?: unknown): string {
  const issues = error.issues.flatMap(closestOption);
  const lines = issues.slice(0, MAX_ISSUES).map((issue) => {
    const where = issue.path.length > 0 ? `${shorten(formatPath(issue.path), MAX_ISSUE_LENGTH)}: ` : "";
    const got = value === undefined ? "" : `, got ${show(valueAt(value, issue.path))}`;
    const expected = expectation(issue);
    return (
      where +
      (expected ? `expected ${shorten(expected, MAX_ISSUE_LENGTH)}${got}` : shorten(issue.message, MAX_ISSUE_LENGTH))
    );
  });
  if (issues.length > MAX_ISSUES) lines.push(`and ${issues.length - MAX_ISSUES} more`);
  return lines.join("; ");
}

/** When a union fails, zod says only "Invalid input". The option that came closest says what to change. */
function closestOption(issue: Issue): Issue[] {
  if (issue.code !== "invalid_union") return [issue];
  const [closest] = issue.errors.filter((issues) => !isOtherType(issues)).sort((a, b) => a.length - b.length);
  if (!closest) return [issue];
  return closest.flatMap((inner) => closestOption({ ...inner, path: [...issue.path, ...inner.path] }));
}

function isOtherType(issues: Issue[]): boolean {
  return issues.every(({ code, path }) => path.length === 0 && (code === "invalid_type" || code === "invalid_value"));
}

/** What was expected, unless the schema's author wrote a message, which is then kept. */
function expectation(issue: Issue): string | undefined {
  if (!/^Invalid (input|option)/.test(issue.message)) return undefined;
  if (issue.code === "invalid_type") return issue.expected;
  if (issue.code === "invalid_value") return issue.values.map(show).join(" or ");
  if (issue.code === "invalid_union") return issue.errors.flat().map(expectation).filter(Boolean).join(" or ");
  return undefined;
}

function formatPath(path: Path): string {
  const steps = path.map((key) => {
    if (typeof key === "number") return `[${key}]`;
    return /^[\p{L}_$][\p{L}\d_$]*$/u.test(String(key)) ? `.${String(key)}` : `[${JSON.stringify(String(key))}]`;
  });
  return steps.join("").replace(/^\./, "");
}

function valueAt(value: unknown, path: Path): unknown {
  return path.reduce<unknown>((parent, key) => Object.getOwnPropertyDescriptor(parent ?? {}, key)?.value, value);
}

function show(value: unknown): string {
  if (value === undefined) return "nothing";
  if (typeof value === "object" && value !== null) return Array.isArray(value) ? "an array" : "an object";
  return typeof value === "string" ? JSON.stringify(shorten(value, MAX_VALUE_LENGTH)) : String(value);
}
