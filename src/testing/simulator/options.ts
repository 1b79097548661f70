import type { RequestRecord } from "./ledger.js";
import type { RateLimit } from "./rate-limiter.js";
import type { HttpError, Reply, Responder } from "./reply.js";

export interface SimulatorOptions {
  /** A port on 127.0.0.1. Default: any free one. */
  port?: number;
  reply?: Responder | Reply | string;
  /** Milliseconds between chunks. Default 0. */
  chunkDelayMs?: number;
  /** Milliseconds before the first chunk. Default: the delay between chunks. */
  firstChunkDelayMs?: number;
  /** The only key accepted. Default: any key, but there must be one. */
  apiKey?: string;
  /** Refuses new responses and chat completions beyond these limits, and sends OpenAI's headers. Default: no limit. */
  rateLimit?: RateLimit;
  /** Milliseconds between `keepalive` events. Default 30,000. */
  keepaliveMs?: number;
  /** The age in milliseconds from which a response can be polled but not streamed. Default five minutes. */
  restreamWindowMs?: number;
  /** How long a finished background response with `store: false` is kept, in milliseconds. Default ten minutes. */
  unstoredTtlMs?: number;
  /** Bounds memory: only this many finished responses, and as many request records, are kept. Default: all. */
  keep?: number;
}

/** Faults that stand until they are taken away. */
export interface Faults {
  /** A resumed stream gets a 400, only keepalives, an empty 200, or a 200 that stays silent. */
  restream?: "refuse" | "keepalives" | "empty" | "silent";
  /** `background: true` gets a 400, or runs in the foreground. */
  background?: "refuse" | "ignore";
  /** `store: true` gets a 400, or is taken as `false`, as in a Zero Data Retention project. */
  store?: "refuse" | "ignore";
  /** Asking for encrypted reasoning with `include` gets a 400, unless the request has `store: false`. */
  include?: "refuse";
  /** Asking for a summary of reasoning gets a 400, as in an organisation that is not verified. */
  summary?: "refuse";
  /** `stream: true` on a new response is answered with plain JSON. */
  stream?: "ignore";
  /** A response that has no output yet says `output: null`, as on Azure, in place of an empty list. */
  nullOutput?: boolean;
  /** Each stream's socket is cut after this many deltas. */
  dropEvery?: number;
  /** Each stream ends cleanly, with no terminal event, after this many deltas. */
  endEvery?: number;
  /** Milliseconds for which a response goes on generating after it is cancelled. */
  cancelLagMs?: number;
  batch?: BatchFaults;
  /** Refuses any request for which it returns an error, also polls and cancels. */
  httpError?: (request: RequestRecord) => HttpError | undefined;
}

/** How the Files and Batches APIs misbehave, or take their time. */
export interface BatchFaults {
  /** Milliseconds for which a new batch is missing from the list. */
  listLagMs?: number;
  /** What becomes of the reply to a submission, whose batch runs all the same: it is lost, or held back. */
  submission?: (batch: { id: string }) => Pick<Reply, "dropBeforeId" | "holdId"> | undefined;
  /** Milliseconds in `validating`. Default 0. */
  validatingMs?: number;
  /** A new batch stays `validating` until this settles. */
  holdValidation?: Promise<unknown>;
  /** Milliseconds in `finalizing`. Default 0. */
  finalizingMs?: number;
  /** Milliseconds until a new batch expires. Default 24 hours. */
  windowMs?: number;
  /** Milliseconds in `cancelling`. Default 0. */
  cancelLagMs?: number;
  /** Lines that a cancel left unanswered are in neither file. */
  omitCancelled?: boolean;
  /** The cap on the tokens of one key's open batches of one model, at four characters of a line's body a token. */
  queuedTokens?: number;
  /** A batch of one of these fails with `model_not_found`. */
  unknownModels?: string[];
  /** A line for whose body this is true fails its whole batch. */
  invalidLine?: (body: Record<string, unknown>) => boolean;
  /** Default 50,000. */
  maxLines?: number;
  /** The largest upload. Default 200 MB. */
  maxBytes?: number;
}
