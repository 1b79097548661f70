import { LRUCache } from "lru-cache";
import { type Model, type ModelAccount, modelName } from "../../src/models/model.js";
import { Line, NoPlaceInLine, type Place } from "./line.js";
import type { Ticket } from "./throttle.js";

/** Tenants come and go, so the lines that were used longest ago are forgotten. */
const MAX_LINES = 10_000;

/** A worker's lines, one for each key and model. */
export class Lines {
  /** A model that does not say whose key it has gets a line of its own. */
  private readonly lines = new LRUCache<string | Model, Line>({ max: MAX_LINES });
  private readonly busy = new Set<Line>();
  private readonly refusedModels = new WeakSet<Model>();

  /** Each waiting call holds an activity slot, and resumes must always find some free. */
  constructor(private readonly maxWaiting: number) {}

  /** A key that a function gives is worth fetching ahead of the call only once the model has met a limit. */
  hasBeenRefused(model: Model): boolean {
    return this.refusedModels.has(model);
  }

  noteRefusal(model: Model): void {
    this.refusedModels.add(model);
  }

  of(model: Model, account: ModelAccount | undefined): Line {
    const name = account ? JSON.stringify([modelName(model), account.endpoint, account.key]) : model;
    const line = this.lines.get(name) ?? new Line();
    this.lines.set(name, line);
    return line;
  }

  /** Like `line.wait`. When too many wait on this worker, the last of the longest line is turned away. */
  async wait(line: Line, place: Place, signal: AbortSignal, patienceMs: number): Promise<Ticket> {
    const ticket = line.wait(place, signal, patienceMs);
    this.busy.add(line);
    if (this.waiting > this.maxWaiting) this.longest?.turnAwayLast();
    try {
      return await ticket;
    } finally {
      if (line.length === 0) this.busy.delete(line);
    }
  }

  /** Throws for a call that has been turned away before, if it would only be again. */
  refuseIfFull(isBatchRow: boolean): void {
    const line = this.waiting >= this.maxWaiting ? this.longest : undefined;
    if (line?.last && (isBatchRow || !line.last.isBatchRow)) throw new NoPlaceInLine(line.expectedWaitMs(line.last));
  }

  private get waiting(): number {
    return this.busy.values().reduce((sum, line) => sum + line.length, 0);
  }

  private get longest(): Line | undefined {
    return [...this.busy].sort((a, b) => b.length - a.length)[0];
  }
}
