import { type Fault, readFault } from "./fault.js";
import { amendError, ModelError, type ModelErrorCode } from "./model-error.js";
import { readRateLimits } from "./rate-limit-headers.js";

export { readFault };

/** The request never left this machine, or never got past the handshake. */
const NOT_CONNECTED =
  /ECONNREFUSED|ENOTFOUND|EAI_AGAIN|E(HOST|NET)UNREACH|CONNECT_TIMEOUT|CERT_|_CERT|UNABLE_TO_VERIFY/;
const NOT_SENT = /ERR_INVALID_URL|AI_(InvalidArgument|InvalidPrompt|UnsupportedFunctionality)Error/;
const NOT_SENDABLE = /invalid header|ByteString|bad port|includes credentials|serialize a BigInt|circular structure/;
const PROXY_REFUSED = /Proxy response \(\d+\)/;
/** The server refuses what the model wrote, and not the request. */
const BAD_GENERATION = /tool_use_failed|json_validate_failed|output_parse_failed/;
const WRONG_REGION = /data_residency|unsupported_country/;

/** Servers disagree on the status of these, so they are known by a label or by the server's words. */
const SIGNS = {
  quota: {
    label: /insufficient_(quota|balance|credit)|billing_|credit_balance|(spend|usage)_limit/,
    words: /credit balance is too low|API usage limits|spending limit|Key limit exceeded|Insufficient balance/i,
  },
  model_not_found: {
    label: /model_not_found|DeploymentNotFound|invalid_model\b|unknown_model|model_decommissioned/,
    words: /not a valid model|Model Not Exist/i,
  },
  content_filter: {
    label: /content_filter|_policy|PolicyViolation|moderation/,
    words: /requires moderation|(was|been) flagged|Content Exists Risk/i,
  },
  authentication: {
    label: /invalid_api_key|authentication_error|AI_LoadAPIKey/,
    words: /(Incorrect|valid) API key/i,
  },
  context_length: {
    label: /context_length/,
    words:
      /context (length|window|size)|prompt is too long|request too large|maximum (prompt|model) length|input token count/i,
  },
};

/** A little under Node's own, whose timer is coarse. */
const HEADERS_TIMEOUT_MS = 295_000;

const ADVICE: Partial<Record<ModelErrorCode, string>> = {
  authentication: "Check the API key.",
  context_length: "Send less, or choose a model with a higher limit.",
  model_not_found: "Check the model's name and the base URL.",
};

function faultCode({ status, labels, message }: Fault): ModelErrorCode {
  const label = labels.join(" ");
  const shows = (code: keyof typeof SIGNS) => SIGNS[code].label.test(label) || SIGNS[code].words.test(message);
  if (status === 402 || shows("quota")) return "quota";
  if (WRONG_REGION.test(label)) return "invalid_request";
  if (BAD_GENERATION.test(label)) return "transient";
  // 498 is Groq's status for a lack of capacity.
  if (status === 498 || status === 503 || status === 529) return "unavailable";
  if (status && status >= 500) return "transient";
  if (status === 429 || /rate_limit|slow_down|too_many_requests/.test(label)) {
    return /request too large/i.test(message) ? "context_length" : "rate_limit";
  }
  if (shows("model_not_found")) return "model_not_found";
  if (shows("content_filter")) return "content_filter";
  if (status === 401 || status === 403 || shows("authentication")) return "authentication";
  if (status === 413 || shows("context_length")) return "context_length";
  if (status === 404 && /model/i.test(message)) return "model_not_found";
  if (status) return status === 408 || status === 409 ? "transient" : "invalid_request";
  if (/overloaded/.test(label) || NOT_CONNECTED.test(label) || PROXY_REFUSED.test(message)) return "unavailable";
  if (/invalid_|image/.test(label) || NOT_SENT.test(label) || NOT_SENDABLE.test(message)) return "invalid_request";
  return "transient";
}

/** Whether the provider may have charged. A gateway's 502 or 504 says nothing about the model behind it. */
function mayBeBilled({ status, labels, message }: Fault, code: ModelErrorCode): boolean {
  const label = labels.join(" ");
  if (BAD_GENERATION.test(label)) return true;
  if (status) return status > 500 && ![501, 503, 529].includes(status);
  if ([NOT_CONNECTED, NOT_SENT, WRONG_REGION].some((sign) => sign.test(label))) return false;
  if (NOT_SENDABLE.test(message) || PROXY_REFUSED.test(message)) return false;
  return !["quota", "rate_limit", "context_length", "authentication", "model_not_found"].includes(code);
}

function adviceFor({ labels, message }: Fault, code: ModelErrorCode): string | undefined {
  if (WRONG_REGION.test(labels.join(" "))) return "Check the project's region against the base URL and the worker's.";
  return PROXY_REFUSED.test(message) ? "Check HTTPS_PROXY and NO_PROXY." : ADVICE[code];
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

/**
 * Classifies a failure where it enters. The original is not kept as `cause`, because SDK errors hold the request and
 * its headers: what its chain says is in the message, which is scrubbed on the way out.
 */
export function classifyError(error: unknown, source: string): ModelError {
  if (ModelError.is(error)) return error;
  const fault = readFault(error);
  const code = faultCode(fault);
  const said = `${source}: ${fault.message || "the request failed, and no reason was given"}`;
  const advice = adviceFor(fault, code);
  return new ModelError(code, withAdvice(said, advice), {
    billed: mayBeBilled(fault, code),
    retryAfterMs: retryAfterMs(fault.headers) ?? fault.retryDelayMs,
    rateLimits: code === "rate_limit" ? readRateLimits(fault.headers) : undefined,
  });
}

export function withAdvice(message: string, advice: string | undefined): string {
  return advice ? `${message.trimEnd().replace(/\.?$/, ".")} ${advice}` : message;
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
