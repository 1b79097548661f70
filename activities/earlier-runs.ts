import { type Client, WorkflowNotFoundError } from "@temporalio/client";
import { LRUCache } from "lru-cache";
import type { EndedFact } from "../src/protocol/facts.js";
import type { RerunSource } from "../src/protocol/reuse.js";
import type { RunState } from "../src/protocol/state/run-state.js";
import { readState } from "../src/temporal/snapshot.js";
import { RunUnreachable } from "./execution/outbox.js";

/** Finds what a rerun can reuse. The stages of one rerun share one reading of each earlier history. */
export class EarlierRuns {
  private readonly states = new LRUCache<string, Promise<RunState | undefined>>({
    max: 100,
    ttl: 30_000,
    ttlAutopurge: true,
  });

  /** The stage's ending in the newest source that completed it from the same needs. */
  async find(client: Client, sources: RerunSource[], stageId: string, digest: string): Promise<EndedFact | undefined> {
    for (const source of sources) {
      const stage = (await this.read(client, source))?.stages.get(stageId);
      if (stage?.ended?.status !== "completed" || stage.ended.digest !== digest) continue;
      const { responseId, model } = stage.report;
      return { type: "ended", status: "completed", value: stage.ended.value, digest, reused: { responseId, model } };
    }
    return undefined;
  }

  read(client: Client, source: RerunSource): Promise<RunState | undefined> {
    const key = `${source.runId} ${source.workflowId}`;
    let state = this.states.get(key);
    if (!state) {
      state = readState(client, source).catch((cause: unknown) => {
        // The earlier run stopped before it started this child.
        if (cause instanceof WorkflowNotFoundError) return undefined;
        this.states.delete(key);
        throw new RunUnreachable(`Run "${source.workflowId}" could not be read: ${cause}`, { cause });
      });
      this.states.set(key, state);
    }
    return state;
  }
}
