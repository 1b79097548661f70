import { type Client, WorkflowNotFoundError } from "@temporalio/client";
import { LRUCache } from "lru-cache";
import type { RunRef } from "../../src/temporal/history-pages.js";
import { type RunSnapshot, readSnapshot } from "../../src/temporal/snapshot.js";
import { RunUnreachable } from "../execution/outbox.js";

/** Reads the earlier runs of some work. The stages and children of one rerun share one reading of each history. */
export class EarlierRuns {
  private readonly snapshots = new LRUCache<string, Promise<RunSnapshot | undefined>>({
    max: 100,
    ttl: 30_000,
    ttlAutopurge: true,
  });

  /** Gives nothing for a run that never started, such as a child that its parent did not reach, or that is forgotten. */
  read(client: Client, { workflowId, runId }: RunRef): Promise<RunSnapshot | undefined> {
    const key = `${runId} ${workflowId}`;
    let snapshot = this.snapshots.get(key);
    if (!snapshot) {
      snapshot = readSnapshot(client, { workflowId, runId }).catch((cause: unknown) => {
        if (cause instanceof WorkflowNotFoundError) return undefined;
        this.snapshots.delete(key);
        throw new RunUnreachable(`Run "${workflowId}" could not be read: ${cause}`);
      });
      this.snapshots.set(key, snapshot);
    }
    return snapshot;
  }
}
