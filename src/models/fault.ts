import { z } from "zod";
import { parseJson } from "./answer.js";

/** A failure as any provider reports it. `status` is missing when neither HTTP nor the error itself gave one. */
export interface Fault {
  message: string;
  status?: number;
  /** The provider's own `code` and `type`, and the codes and names of the local errors behind it. */
  labels: string[];
  headers?: Headers;
  /** The wait that the body asks for, as Google's do. */
  retryDelayMs?: number;
}

const DEEPEST = 8;
/** Where servers put an error's words, or the next error in. A gateway passes on what it was told in `metadata.raw`. */
const TELLING_FIELDS = ["message", "msg", "detail", "error", "errors", "innererror", "metadata", "raw"];

/** A field of the wrong type counts as missing. */
export const lenient = <T>(schema: z.ZodType<T>) => schema.optional().catch(undefined);
const text = lenient(z.string());

/** The fields that errors of Node, the OpenAI SDK and the AI SDK have between them. */
const thrown = z
  .object({
    name: text,
    message: text,
    code: text,
    type: text,
    status: lenient(z.number()),
    statusCode: lenient(z.number()),
    headers: lenient(z.instanceof(Headers)),
    responseHeaders: lenient(z.record(z.string(), z.string())),
    responseBody: text,
    data: z.unknown().optional(),
    error: z.unknown().optional(),
    cause: z.unknown().optional(),
  })
  .catch(({ value }) => ({ message: String(value) }));

const bodies = new WeakMap<object, unknown>();

/** Remembers the body behind an error of the OpenAI SDK, which itself keeps only a field named `error`. */
export function rememberBody(error: object, body: unknown): void {
  bodies.set(error, body);
}

/** Reads a thrown error and its causes, or a body or event that reports one. */
export function readFault(error: unknown): Fault {
  const top = thrown.parse(error);
  const chain = [top];
  for (let link = top; link.cause && chain.length < 5; chain.push(link)) link = thrown.parse(link.cause);
  const httpStatus = [top.status, top.statusCode].find((status) => status && status >= 300);
  const refusal = httpStatus ? parseJson(top.responseBody ?? "") : undefined;
  const remembered = bodies.get(Object(error));
  const body = error instanceof Error ? (remembered ?? top.error ?? refusal ?? top.data) : error;
  const said: Said = { words: [], labels: [] };
  readBody(body, said, 0);
  if (said.words.length === 0 && remembered) said.words.push(JSON.stringify(remembered));

  const [ownWords, ...causes] = chain.map((link) => link.message || link.code);
  const bodyWords = sentence(said.words);
  return {
    message: sentence([bodyWords ? `${httpStatus ?? ""} ${bodyWords}`.trimStart() : ownWords, ...causes]),
    status: httpStatus ?? said.labels.map(Number).find((code) => code >= 400 && code < 600),
    labels: [...chain.flatMap(({ name, code, type }) => [name, code, type]), ...said.labels].filter(
      (label) => label !== undefined,
    ),
    retryDelayMs: said.retryDelayMs,
    headers: top.headers ?? new Headers(top.responseHeaders),
  };
}

interface Said extends Pick<Fault, "retryDelayMs"> {
  words: string[];
  labels: string[];
}

/** Reads only fields that are known to tell of the error, because others may repeat the request. */
function readBody(body: unknown, said: Said, depth: number): void {
  if (depth > DEEPEST) return;
  if (Array.isArray(body)) {
    for (const item of body) readBody(item, said, depth + 1);
  } else if (typeof body === "string") {
    const before = said.words.length;
    if (/^\s*[[{]/.test(body)) readBody(parseJson(body), said, depth + 1);
    if (said.words.length === before) said.words.push(body);
  } else if (typeof body === "object" && body !== null) {
    const fields: Record<string, unknown> = { ...body };
    for (const label of [fields.code, fields.status_code, fields.status, fields.type]) {
      if (typeof label === "string" || typeof label === "number") said.labels.push(String(label));
    }
    for (const detail of Array.isArray(fields.details) ? fields.details : []) {
      const seconds = Number.parseFloat(Object(detail).retryDelay);
      if (seconds >= 0) said.retryDelayMs = Math.ceil(seconds * 1000);
    }
    // FastAPI, on which many servers are built, says here which field of the request is wrong.
    if (Array.isArray(fields.loc)) said.words.push(fields.loc.filter((step) => typeof step !== "object").join("."));
    for (const field of TELLING_FIELDS) readBody(fields[field], said, depth + 1);
  }
}

function sentence(parts: (string | undefined)[]): string {
  return [...new Set(parts.filter(Boolean))].join(": ").replaceAll(".:", ":");
}
