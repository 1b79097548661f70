import { z } from "zod";
import { amendError, ModelError, type ModelErrorCode } from "./model-error.js";

/** A failure as any provider reports it. `status` is missing inside a stream, and when no answer came. */
export interface Fault {
  message: string;
  status?: number;
  /** The provider's own `code` and `type`, and the codes and names of the local errors behind it. */
  labels: string[];
  headers?: Headers;
}

/** The request never left this machine, or never got past the handshake. */
const NOT_CONNECTED =
  /ECONNREFUSED|ENOTFOUND|EAI_AGAIN|E(HOST|NET)UNREACH|CONNECT_TIMEOUT|CERT_|_CERT|UNABLE_TO_VERIFY/;
const NOT_SENT = /ERR_INVALID_URL|AI_(InvalidArgument|InvalidPrompt|UnsupportedFunctionality)Error/;
const NOT_SENDABLE = /invalid header|ByteString|bad port|includes credentials|serialize a BigInt|circular structure/;
const TOO_LONG = /context (length|window|size)|prompt is too long|request too large/i;

const OUT_OF_CREDIT = /credit balance is too low|API usage limits/;

/** A little under Node's own, whose timer is coarse. */
const HEADERS_TIMEOUT_MS = 295_000;

const ADVICE: Partial<Record<ModelErrorCode, string>> = {
  authentication: "Check the API key.",
  context_length: "Send less, or choose a model with a higher limit.",
  model_not_found: "Check the model's name and the base URL.",
};

function faultCode({ status, labels, message }: Fault): ModelErrorCode {
  const label = labels.join(" ");
  if (/insufficient_quota|billing_/.test(label) || status === 402 || OUT_OF_CREDIT.test(message)) {
    return "quota";
  }
  if (status && status >= 500) return status === 503 || status === 529 ? "unavailable" : "transient";
  if (status === 429 || /rate_limit|slow_down|too_many_requests/.test(label)) {
    return /request too large/i.test(message) ? "context_length" : "rate_limit";
  }
  if (/model_not_found|DeploymentNotFound/.test(label)) return "model_not_found";
  if (status === 401 || status === 403 || /invalid_api_key|authentication_error|AI_LoadAPIKey/.test(label)) {
    return "authentication";
  }
  if (/context_length/.test(label) || status === 413 || TOO_LONG.test(message)) return "context_length";
  if (/content_filter|_policy/.test(label)) return "content_filter";
  if (status === 404 && /model/i.test(message)) return "model_not_found";
  if (status) return status === 408 || status === 409 ? "transient" : "invalid_request";
  if (/overloaded/.test(label) || NOT_CONNECTED.test(label)) return "unavailable";
  if (/invalid_|image/.test(label) || NOT_SENT.test(label) || NOT_SENDABLE.test(message)) return "invalid_request";
  return "transient";
}

/** Whether the provider may have charged. A gateway's 502 or 504 says nothing about the model behind it. */
function mayBeBilled({ status, labels, message }: Fault, code: ModelErrorCode): boolean {
  if (status) return status > 500 && ![501, 503, 529].includes(status);
  const label = labels.join(" ");
  if (NOT_CONNECTED.test(label) || NOT_SENT.test(label) || NOT_SENDABLE.test(message)) return false;
  return !["quota", "rate_limit", "context_length", "authentication", "model_not_found"].includes(code);
}

function retryAfterMs(headers: Headers | undefined): number | undefined {
  const after = headers?.get("retry-after") ?? "";
  const readings = [
    Number.parseFloat(headers?.get("retry-after-ms") ?? ""),
    Number.parseFloat(after) * 1000,
    Date.parse(after) - Date.now(),
  ];
  const delay = readings.find(Number.isFinite);
  return delay === undefined ? undefined : Math.max(0, Math.ceil(delay));
}

const lenient = <T>(schema: z.ZodType<T>) => schema.optional().catch(undefined);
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
    data: lenient(z.object({ error: z.object({ code: text, type: text }) })),
    cause: z.unknown().optional(),
  })
  .catch(({ value }) => ({ message: String(value) }));

/** Reads a thrown error and its causes, or the error object of a response. */
export function readFault(error: unknown): Fault {
  const top = thrown.parse(error);
  const chain = [top];
  for (let link = top; link.cause && chain.length < 5; chain.push(link)) link = thrown.parse(link.cause);
  const status = top.status ?? top.statusCode;
  return {
    message: [...new Set(chain.map((link) => link.message || link.code).filter(Boolean))]
      .join(": ")
      .replaceAll(".:", ":"),
    status: status && status >= 300 ? status : undefined,
    labels: chain
      .flatMap(({ name, code, type, data }) => [name, code, type, data?.error.code, data?.error.type])
      .filter((label) => label !== undefined),
    headers: top.headers ?? new Headers(top.responseHeaders),
  };
}

/**
 * Classifies a failure where it enters. The original is not kept as `cause`, because SDK errors hold the request and
 * its headers: what its chain says is in the message, which is scrubbed on the way out.
 */
export function classifyError(error: unknown, source: string): ModelError {
  if (ModelError.is(error)) return error;
  const fault = readFault(error);
  const code = faultCode(fault);
  const said = `${source}: ${fault.message || "the request failed, and no reason was given"}`;
  const advice = ADVICE[code];
  return new ModelError(code, advice ? `${said.replace(/\.?\s*$/, ".")} ${advice}` : said, {
    billed: mayBeBilled(fault, code),
    retryAfterMs: retryAfterMs(fault.headers),
  });
}

/**
 * For a request that hears nothing until its answer is whole. Node gives up on that after 300 s, and another request
 * would be generated, billed and given up on in the same way. The time tells this from a timeout while connecting.
 */
export function tooSlowUnstreamed(error: ModelError, waitedMs: number, setting: string): ModelError {
  if (waitedMs < HEADERS_TIMEOUT_MS || !/timed out|Headers Timeout/i.test(error.message)) return error;
  const message = `${error.message} An answer that is not streamed must come within 300 s. Set ${setting}.`;
  return amendError(error, { code: "no_answer", message });
}

/** Adds what had been read to an error that broke a stream. Once there was output, the call has been billed. */
export function midStream(error: unknown, read: { text: string; responseId?: string }, started = false): unknown {
  if (!ModelError.is(error)) return error;
  return amendError(error, { ...read, billed: error.billed || started || read.text !== "" });
}
