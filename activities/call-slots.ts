import { type Model, modelName } from "../src/models/model.js";

interface Line {
  inFlight: number;
  waiting: Set<() => void>;
}

/** Each waiting call holds an activity slot, and resumes must always find some free. */
const MAX_WAITING = 500;

/** Holds a worker's calls to each model within that model's `concurrency`. */
export class CallSlots {
  private readonly lines = new Map<string, Line>();
  private waiting = 0;

  /** Counts a call that is already running at the provider, so it waits for nothing. Returns its release. */
  occupy(model: Model): () => void {
    const line = this.lineOf(model);
    line.inFlight++;
    return () => {
      line.inFlight--;
      const [next] = line.waiting;
      if (line.inFlight < (model.concurrency ?? Number.POSITIVE_INFINITY)) next?.();
    };
  }

  /** Waits for room for a new call. Gives nothing when the line is too long to join. */
  async acquire(model: Model, signal: AbortSignal): Promise<(() => void) | undefined> {
    const line = this.lineOf(model);
    if (line.inFlight < (model.concurrency ?? Number.POSITIVE_INFINITY)) return this.occupy(model);
    if (this.waiting >= MAX_WAITING) return undefined;
    signal.throwIfAborted();
    return new Promise((resolve, reject) => {
      const leave = (): void => {
        this.waiting--;
        line.waiting.delete(leave);
        signal.removeEventListener("abort", leave);
        if (signal.aborted) reject(signal.reason);
        else resolve(this.occupy(model));
      };
      this.waiting++;
      line.waiting.add(leave);
      signal.addEventListener("abort", leave);
    });
  }

  private lineOf(model: Model): Line {
    const line = this.lines.get(modelName(model)) ?? { inFlight: 0, waiting: new Set() };
    this.lines.set(modelName(model), line);
    return line;
  }
}
