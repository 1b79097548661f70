import type { z } from "zod";
import { messageOf } from "../protocol/text.js";

type Issue = z.core.$ZodIssue;
type Path = readonly PropertyKey[];

const MAX_ISSUES = 8;
const MAX_ISSUE_LENGTH = 240;
const MAX_VALUE_LENGTH = 60;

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

/** Of a failed union zod says only "Invalid input". The option that came closest says what to change. */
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

function shorten(text: string, length: number): string {
  // A cut between the halves of a surrogate pair would leave text that cannot be encoded.
  return text.length > length ? `${text.slice(0, length).replace(/[\ud800-\udbff]$/, "")}…` : text;
}
