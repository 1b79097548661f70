import { STATUS_CODES } from "node:http";
import type { z } from "zod";
import type { HttpError } from "./reply.js";

/** Thrown anywhere while a request is handled, to answer it with OpenAI's error envelope. */
export class ApiError extends Error {
  constructor(readonly details: HttpError) {
    super(details.message);
  }
}

export function badRequest(message: string, param?: string, code?: string): ApiError {
  return new ApiError({ status: 400, message, param, code });
}

/** A reply function that throws is a mistake in a test. A 500 would be retried, and hide it. */
export function errorDetails(error: unknown): HttpError {
  if (error instanceof ApiError) return error.details;
  return { status: 400, code: "simulator_error", message: `The simulator could not answer: ${error}` };
}

const KNOWN_CODES: Record<string, Omit<HttpError, "code">> = {
  insufficient_quota: { status: 429, type: "insufficient_quota", message: "You exceeded your current quota." },
  rate_limit_exceeded: { status: 429, type: "requests", message: "Rate limit reached. Try again shortly." },
  slow_down: { status: 429, type: "requests", message: "Requests are arriving too quickly." },
  context_length_exceeded: { status: 400, param: "input", message: "The input exceeds the context window." },
  model_not_found: { status: 400, param: "model", message: "The requested model does not exist." },
  invalid_api_key: { status: 401, message: "Incorrect API key provided." },
};

/** The HTTP form of an error that a reply names only by its code. */
export function errorForCode({ code, message }: { code: string; message?: string }): HttpError {
  return { status: KNOWN_CODES[code]?.status ?? 500, code, message };
}

export function errorBody(error: HttpError): { message: string; type: string; param: unknown; code: unknown } {
  const impliedCode = error.status === 429 && !error.type ? "rate_limit_exceeded" : null;
  const code = error.code === undefined ? impliedCode : error.code;
  const known = KNOWN_CODES[code ?? error.type ?? ""];
  return {
    message: error.message ?? known?.message ?? STATUS_CODES[error.status] ?? "The request failed.",
    type: error.type ?? known?.type ?? (error.status >= 500 ? "server_error" : "invalid_request_error"),
    param: error.param ?? known?.param ?? null,
    code,
  };
}

export function parseBody<T>(schema: z.ZodType<T>, body: unknown): T {
  const parsed = schema.safeParse(body);
  if (parsed.success) return parsed.data;
  const [issue] = parsed.error.issues;
  const param = issue?.path.join(".") || "body";
  throw badRequest(`Invalid '${param}': ${issue?.message}`, param, "invalid_value");
}
