import { Worker as Thread } from "node:worker_threads";
import type { ConnectionOptions } from "@temporalio/client";
import type { temporal } from "@temporalio/proto";

export type BeatRequest = temporal.api.workflowservice.v1.IRecordActivityTaskHeartbeatByIdRequest & {
  workflowId: string;
};

/** Without `request`, the lease has ended. */
export interface StandbyMessage {
  id: string;
  request?: BeatRequest;
  afterMs?: number;
}

/** How late the main thread's beat may be before the other thread sends one. */
const LATE_MS = 150;
/** The thread is started this long after a worker's first beat, so that loading it does not slow the first call. */
const THREAD_AFTER_MS = 700;

/**
 * Repeats each lease's last beat from a thread of its own whenever the main thread's is late, so that a blocked event
 * loop is not taken for a death. That thread only sends bytes: the user's codecs stay on the main one.
 */
export class StandbyBeats {
  private thread?: Thread;
  private starting?: NodeJS.Timeout;

  /** Without `connection` there is no thread. A connection that the user made does not tell where it leads. */
  constructor(private readonly connection: ConnectionOptions | undefined) {}

  keep(request: BeatRequest, intervalMs: number): void {
    const id = request.workflowId;
    if (this.connection) this.starting ??= setTimeout(() => this.startThread(), THREAD_AFTER_MS).unref();
    this.thread?.postMessage({ id, request, afterMs: intervalMs + LATE_MS } satisfies StandbyMessage);
  }

  drop(id: string): void {
    this.thread?.postMessage({ id } satisfies StandbyMessage);
  }

  async close(): Promise<void> {
    clearTimeout(this.starting);
    await this.thread?.terminate();
  }

  private startThread(): void {
    const thread = new Thread(new URL("./standby-thread.js", import.meta.url), {
      workerData: this.connection,
      execArgv: [],
      resourceLimits: { maxYoungGenerationSizeMb: 2 },
    });
    // The main thread goes on beating, and a lease that lapses falsely costs no tokens.
    thread.on("error", (error) => process.emitWarning(`The thread that keeps leases has failed: ${error}`, "Restage"));
    thread.unref();
    this.thread = thread;
  }
}
