import type { SimulatedRequest } from "./reply.js";

export type Status = "queued" | "in_progress" | "completed" | "incomplete" | "failed" | "cancelled";

/** One response or chat completion that was created, and so billed. It is updated as the answer is generated. */
export interface LedgerEntry {
  id: string;
  model: string;
  request: SimulatedRequest;
  /** The price: `batch`, or the `service_tier` that was asked for, or `default`. */
  tier: string;
  /** For a line of a batch, which is entered only once it is answered. */
  batch?: { id: string; customId: string };
  /** A foreground response whose caller left is `cancelled`. */
  status: Status;
  /** The answer so far, without commentary, reasoning, refusals or tool calls. */
  text: string;
  chunks: string[];
  /** The chunks of reasoning so far. */
  reasoningChunks: string[];
  /** When each chunk was generated, in epoch milliseconds with a fraction. */
  chunkTimes: number[];
  /** Tokens billed so far, also where the API reports none. Cache figures are part of `input`, reasoning of `output`. */
  usage: { input: number; output: number; reasoning: number; cacheRead: number; cacheWrite: number };
  cancelRequests: number;
}

/** One HTTP request, whether it was accepted or not. */
export interface RequestRecord {
  kind:
    | "create"
    | "stream"
    | "poll"
    | "cancel"
    | "chat"
    | "embeddings"
    | `file-${"upload" | "list" | "get" | "content" | "delete"}`
    | `batch-${"create" | "list" | "get" | "cancel"}`;
  responseId?: string;
  /** The id of the file or batch. */
  objectId?: string;
  /** The HTTP status, or 0 while none has been sent. */
  status: number;
  /** The cursor of a resumed stream. */
  startingAfter?: number;
  /** The JSON body of a POST. */
  body?: unknown;
  /** When it arrived, in epoch milliseconds with a fraction. */
  at: number;
}

export const CHARS_PER_TOKEN = 4;

export function tokensIn(characters: number): number {
  return Math.ceil(characters / CHARS_PER_TOKEN);
}

export function now(): number {
  return performance.timeOrigin + performance.now();
}

/** What was asked and what was billed. A response that is still generating is never dropped. */
export class Ledger {
  readonly entries: LedgerEntry[] = [];
  readonly requests: RequestRecord[] = [];
  private readonly finished: LedgerEntry[] = [];

  constructor(
    private readonly keep: number,
    private readonly onDrop: (id: string) => void,
  ) {}

  record(request: RequestRecord): void {
    if (this.requests.push(request) > this.keep) this.requests.shift();
  }

  addFinished(entry: LedgerEntry): void {
    this.entries.push(entry);
    this.finish(entry);
  }

  finish(entry: LedgerEntry): void {
    const oldest = this.finished.push(entry) > this.keep ? this.finished.shift() : undefined;
    if (!oldest) return;
    const index = this.entries.indexOf(oldest);
    // A test may have emptied the list itself.
    if (index >= 0) this.entries.splice(index, 1);
    this.onDrop(oldest.id);
  }
}
