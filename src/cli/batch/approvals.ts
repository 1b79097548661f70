import { setTimeout as sleep } from "node:timers/promises";
import type { RestageClient } from "../../client/index.js";
import type { Progress } from "./progress.js";

const EVERY_MS = 5_000;

/** Keeps `progress.waiting` at the number of approvals that are open in the batch's runs and their children. */
export function countApprovals(client: RestageClient, runIdPrefix: string, progress: Progress): Disposable {
  const ended = new AbortController();
  async function count(): Promise<never> {
    for (;;) {
      const left = progress.left;
      await sleep(EVERY_MS, undefined, { signal: ended.signal });
      // Listing is dear for a server, and a batch that moves with nothing waiting needs no explanation.
      if (progress.left !== left && progress.waiting === 0) continue;
      const runs = await client.list({ waiting: true, limit: Number.POSITIVE_INFINITY }).catch(() => []);
      progress.waiting = runs.filter(({ id }) => id.startsWith(runIdPrefix)).flatMap(({ waiting }) => waiting).length;
    }
  }
  // Only the abort ends it.
  count().catch(() => undefined);
  return { [Symbol.dispose]: () => ended.abort() };
}
