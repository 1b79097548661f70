import { LRUCache } from "lru-cache";
import pLimit, { type LimitFunction } from "p-limit";

const CACHE_CHARACTERS = 30_000_000;

/** What a worker's steps share when they ask their runs for something. */
export class RunQueries {
  private readonly lines = new Map<string, { limit: LimitFunction; users: number }>();
  /** Large needs, as JSON so that each step gets a copy of its own. A stage's value never changes within a run. */
  private readonly values = new LRUCache<string, string>({
    maxSize: CACHE_CHARACTERS,
    sizeCalculation: (json) => json.length,
    ttl: 10_000,
    ttlAutopurge: true,
  });

  /** Temporal holds one query for a run at a time, and makes any other back off for a second. So they take turns here. */
  async inTurn<T>(runId: string, query: () => Promise<T>): Promise<T> {
    const line = this.lines.get(runId) ?? { limit: pLimit(1), users: 0 };
    this.lines.set(runId, line);
    line.users++;
    try {
      return await line.limit(query);
    } finally {
      if (--line.users === 0) this.lines.delete(runId);
    }
  }

  /** The values of `shared`, which maps needs to the stages that made them, if an earlier query has brought them all. */
  recallNeeds(runId: string, shared: Record<string, string>): Record<string, unknown> | undefined {
    const found = Object.entries(shared).map(([name, stage]) => [name, this.values.get(`${runId} ${stage}`)] as const);
    if (found.some(([, json]) => json === undefined)) return undefined;
    return Object.fromEntries(found.map(([name, json = ""]) => [name, JSON.parse(json)]));
  }

  rememberNeeds(runId: string, shared: Record<string, string>, needs: Record<string, unknown>): void {
    for (const [name, stage] of Object.entries(shared))
      this.values.set(`${runId} ${stage}`, JSON.stringify(needs[name]));
  }
}
