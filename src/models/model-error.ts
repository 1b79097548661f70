import type { TokenUsage } from "../protocol/usage.js";
import type { RateLimits } from "./rate-limit-headers.js";

/** For each code, whether sending the request again can help. */
const RETRYABLE = {
  rate_limit: true,
  /** A 5xx, a timeout, or a connection that broke. */
  transient: true,
  /** The provider could not be reached, or says that it is down or overloaded. */
  unavailable: true,
  /** The response to resume no longer exists, or was cancelled from outside. */
  response_lost: true,
  /** The answer is not JSON, or the schema rejects it. */
  schema_validation: true,
  /** The model's `apiKey` function threw, or took too long. */
  key_unavailable: true,
  quota: false,
  authentication: false,
  model_not_found: false,
  context_length: false,
  refusal: false,
  content_filter: false,
  /** The output limit cut the answer off. */
  truncated: false,
  /** The response ended with no answer, as when reasoning used up the output limit. */
  no_answer: false,
  background_unsupported: false,
  max_rounds: false,
  invalid_request: false,
} as const;

export type ModelErrorCode = keyof typeof RETRYABLE;

export interface ModelErrorDetails {
  /** False when the provider certainly charged nothing. Default true. */
  billed?: boolean;
  retryAfterMs?: number;
  /** For `rate_limit`: what the refusal said of the limits. */
  rateLimits?: RateLimits;
  /** What the model had written. */
  text?: string;
  /** For `schema_validation`: the JSON that was rejected, or the text if it was not JSON. */
  rawOutput?: unknown;
  tokenUsage?: TokenUsage;
  responseId?: string;
  /** Reading failed, not the response: resume `responseId`, or cancel it, instead of paying for another. */
  stillRunning?: boolean;
  cause?: unknown;
}

/** A failed model call, classified where it entered. Its message holds no secret. */
export class ModelError extends Error {
  override readonly name = "ModelError";
  readonly code: ModelErrorCode;
  readonly retryable: boolean;
  readonly billed: boolean;
  readonly retryAfterMs?: number;
  readonly rateLimits?: RateLimits;
  readonly text?: string;
  readonly rawOutput?: unknown;
  readonly tokenUsage?: TokenUsage;
  readonly responseId?: string;
  readonly stillRunning?: boolean;

  constructor(code: ModelErrorCode, message: string, { cause, billed = true, ...details }: ModelErrorDetails = {}) {
    super(message, { cause });
    this.code = code;
    this.retryable = RETRYABLE[code];
    this.billed = billed;
    Object.assign(this, details);
  }

  /** Goes by name, because a pipeline file and the worker that loads it may each have their own copy of Restage. */
  static is(error: unknown): error is ModelError {
    return error instanceof Error && error.name === "ModelError";
  }
}

/** A copy of an error with what an outer layer knows about it. */
export function amendError(
  error: ModelError,
  changes: ModelErrorDetails & { code?: ModelErrorCode; message?: string },
): ModelError {
  const { name: _name, retryable: _retryable, code, message = error.message, ...details } = { ...error, ...changes };
  return new ModelError(code, message, { cause: error.cause, ...details });
}
