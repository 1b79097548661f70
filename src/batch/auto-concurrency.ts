import { EventEmitter, once } from "node:events";
import pMap from "p-map";
import type { Outcome } from "./result-line.js";

const LEAST = 20;
/** Each run in flight is a long poll, and Temporal allows a namespace only so many. */
const MOST = 500;
/** Rows may take this many times as long as they did at best. That keeps a short line at whatever is the bottleneck. */
const TOLERANCE = 1.75;

/**
 * How many rows to keep in flight, found from how long they take. While more rows at once are no slower, there is room
 * for more. Once they are, they only wait, whether for a rate limit, a model's `concurrency` or a busy worker.
 */
class ConcurrencyFinder {
  limit = LEAST;
  private bestMs = Number.POSITIVE_INFINITY;
  private round = { rows: 0, totalMs: 0 };

  /** Counts a completed row. The limit changes once as many have completed as it allows. */
  completed(ms: number): void {
    this.round.totalMs += ms;
    if (++this.round.rows < this.limit) return;
    const meanMs = Math.max(1, this.round.totalMs / this.round.rows);
    this.round = { rows: 0, totalMs: 0 };
    // At the least there is no line of this batch's making, so the best is measured anew: the rows may have changed.
    this.bestMs = this.limit === LEAST ? meanMs : Math.min(this.bestMs, meanMs);
    const factor = Math.max(0.5, (TOLERANCE * this.bestMs) / meanMs);
    this.limit = Math.min(MOST, Math.max(LEAST, Math.round(this.limit * factor)));
  }
}

/** Runs every row, as many at once as `concurrency` says or else as turn out to be of use. */
export async function runRows<Row>(
  rows: AsyncIterable<Row>,
  run: (row: Row) => Promise<Pick<Outcome, "status">>,
  { concurrency, signal }: { concurrency?: number; signal: AbortSignal },
): Promise<void> {
  const finder = new ConcurrencyFinder();
  const events = new EventEmitter();
  let inFlight = 0;

  async function* whenThereIsRoom(): AsyncGenerator<Row> {
    for await (const row of rows) {
      inFlight++;
      yield row;
      while (inFlight >= finder.limit) await once(events, "room", { signal });
    }
  }

  async function timed(row: Row): Promise<void> {
    const began = performance.now();
    const { status } = await run(row);
    // Rows that fail quickly are no reason to start more.
    if (status === "completed") finder.completed(performance.now() - began);
    inFlight--;
    events.emit("room");
  }

  await pMap(concurrency ? rows : whenThereIsRoom(), timed, { concurrency: concurrency ?? MOST, signal });
}
