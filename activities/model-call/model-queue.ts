import { type Model, type ModelAccount, modelName } from "../../src/models/model.js";
import { MODEL_QUEUE_MS } from "../../src/protocol/limits.js";
import { Requeue } from "../execution/requeue.js";

/** The call cannot wait on this worker, and goes back to the task queue for a while. */
export class ModelQueueFull extends Requeue {
  static readonly code = "queued";

  constructor() {
    const delayMs = 2_000 + Math.round(Math.random() * 3_000);
    super(ModelQueueFull.code, "Waiting for room under the model's concurrency.", { delayMs });
  }
}

interface Line {
  inFlight: number;
  /** How to let each waiting call go, and whether it is a batch's row. */
  waiting: Map<() => void, boolean>;
}

/** Each waiting call holds an activity slot, and resumes must always find some free. */
const MAX_WAITING = 500;

/** Holds a worker's calls to each model within that model's `concurrency`, for each account by itself. */
export class ModelQueue {
  private readonly lines = new Map<string, Line>();
  private waiting = 0;

  /** Counts a call that is already running at the provider, so it waits for nothing. Returns its release. */
  occupy(model: Model, account: ModelAccount | undefined): () => void {
    const name = lineName(model, account);
    const line = this.lines.get(name) ?? { inFlight: 0, waiting: new Map() };
    this.lines.set(name, line);
    line.inFlight++;
    return () => {
      line.inFlight--;
      const [next] = line.waiting.entries().find(([, isBatchRow]) => !isBatchRow) ?? [...line.waiting.keys().take(1)];
      if (line.inFlight < (model.concurrency ?? Number.POSITIVE_INFINITY)) next?.();
      // Tenants come and go, so a line that nobody is in is not kept.
      if (line.inFlight === 0 && line.waiting.size === 0) this.lines.delete(name);
    };
  }

  get isFull(): boolean {
    return this.waiting >= MAX_WAITING;
  }

  /** Waits for room for a new call, a batch's rows last. It throws `ModelQueueFull` when the line is too long or slow. */
  async acquire(
    model: Model,
    account: ModelAccount | undefined,
    signal: AbortSignal,
    isBatchRow = false,
  ): Promise<() => void> {
    const line = this.lines.get(lineName(model, account));
    if (!line || line.inFlight < (model.concurrency ?? Number.POSITIVE_INFINITY)) return this.occupy(model, account);
    if (this.isFull) throw new ModelQueueFull();
    signal.throwIfAborted();
    return new Promise((resolve, reject) => {
      const leave = (refusal?: unknown): void => {
        this.waiting--;
        line.waiting.delete(leave);
        clearTimeout(timer);
        signal.removeEventListener("abort", abort);
        if (refusal) reject(refusal);
        else resolve(this.occupy(model, account));
      };
      const abort = (): void => leave(signal.reason);
      const timer = setTimeout(() => leave(new ModelQueueFull()), MODEL_QUEUE_MS);
      this.waiting++;
      line.waiting.set(leave, isBatchRow);
      signal.addEventListener("abort", abort);
    });
  }
}

function lineName(model: Model, account: ModelAccount | undefined): string {
  return JSON.stringify([modelName(model), account?.endpoint, account?.key]);
}
