import type { Context } from "@temporalio/activity";
import { abortable, isNotFound, retryWhileUnavailable } from "../../src/temporal/retries.js";
import { encodeDetails, heartbeatDetailsOf } from "./heartbeat-details.js";
import { RunUnreachable, runOf } from "./outbox.js";

/** A worker aims at 50 heartbeats a second from the steps that are not slowed. Each is a write to Temporal's database. */
const MS_PER_EXECUTION = 20;
const SHORTEST_INTERVAL_MS = 1_000;
/** Often enough to find a terminated run within 15 s, and to stay within the heartbeat timeout of a leased call. */
const SLOW_INTERVAL_MS = 12_000;

/** Spaces a worker's heartbeats out as it gets busy. */
export class HeartbeatLoad {
  executions = 0;

  intervalMs(timeoutMs: number): number {
    return Math.min(timeoutMs / 2, Math.max(SHORTEST_INTERVAL_MS, this.executions * MS_PER_EXECUTION));
  }
}

/**
 * One execution's heartbeats. They come from a timer, so that a silent model or a slow tool is never taken for a crash.
 * Temporal answers them with a cancel, which is why they are slowed only while no code of the user's is running.
 */
export class Heartbeats {
  private timer?: NodeJS.Timeout;
  private beatAt = Date.now();
  private pace: "stopped" | "quick" | "slow" = "stopped";

  constructor(
    private readonly context: Context,
    private readonly load: HeartbeatLoad,
    private readonly afterBeat: () => void,
  ) {}

  setPace(pace: "stopped" | "quick" | "slow"): void {
    if (pace === this.pace) return;
    this.load.executions += Number(pace === "quick") - Number(this.pace === "quick");
    this.pace = pace;
    this.schedule();
  }

  beat(): void {
    if (this.pace === "stopped") return;
    this.context.heartbeat(heartbeatDetailsOf(this.context));
    this.beatAt = Date.now();
    this.afterBeat();
    this.schedule();
  }

  /** A heartbeat that is awaited. When it says `alive`, Temporal is up, has the details, and still wants this execution. */
  async confirm(): Promise<"alive" | "cancelled" | "replaced"> {
    const { client, info } = this.context;
    const activity = { workflowId: runOf(this.context).workflowId, activityId: info.activityId };
    const details = await encodeDetails(client, activity, heartbeatDetailsOf(this.context));
    const request = { namespace: client.options.namespace, taskToken: info.taskToken, details };
    this.beatAt = Date.now();
    this.schedule();
    try {
      const { cancelRequested, activityPaused, activityReset } = await retryWhileUnavailable(() =>
        abortable(client, undefined, () => client.workflowService.recordActivityTaskHeartbeat(request)),
      );
      return cancelRequested ? "cancelled" : activityPaused || activityReset ? "replaced" : "alive";
    } catch (cause) {
      if (isNotFound(cause)) return "replaced";
      throw new RunUnreachable(`The step's heartbeat could not be sent: ${cause}`, { cause });
    }
  }

  private schedule(): void {
    clearTimeout(this.timer);
    const timeoutMs = this.context.info.heartbeatTimeoutMs;
    if (!timeoutMs || this.pace === "stopped") return;
    const slowest = Math.min(SLOW_INTERVAL_MS, timeoutMs * 0.75);
    const interval = this.pace === "slow" ? slowest : this.load.intervalMs(timeoutMs);
    // A change of pace waits a whole interval, so that a quick answer needs no beat, but never longer than is safe.
    const delay = Math.min(interval, this.beatAt + Math.max(interval, slowest) - Date.now());
    this.timer = setTimeout(() => this.beat(), Math.max(0, delay));
  }
}
