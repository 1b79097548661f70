import { setTimeout as sleep } from "node:timers/promises";
import type { RestageClient } from "../client/index.js";
import type { Tally } from "./tally.js";

const EVERY_MS = 5_000;

/** Keeps `tally.waiting` at the number of answers and events that the batch's runs and their children wait for. */
export function countApprovals(client: RestageClient, runIdPrefix: string, tally: Tally): Disposable {
  const ended = new AbortController();
  async function count(): Promise<never> {
    for (;;) {
      const left = tally.left;
      await sleep(EVERY_MS, undefined, { signal: ended.signal });
      // Listing is dear for a server, and a batch that moves with nothing waiting needs no explanation.
      if (tally.left !== left && tally.waiting === 0) continue;
      const runs = await client.list({ waiting: true, limit: Number.POSITIVE_INFINITY }).catch(() => []);
      tally.waiting = runs.filter(({ id }) => id.startsWith(runIdPrefix)).flatMap(({ waiting }) => waiting).length;
    }
  }
  // Only the abort ends it.
  count().catch(() => undefined);
  return { [Symbol.dispose]: () => ended.abort() };
}
