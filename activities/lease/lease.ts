// A lease tells Temporal that a worker is alive, once for all its model calls. It is the one activity of a small
// workflow, left open for the worker to heartbeat by id. When it lapses, Temporal retries it on a live worker: see reap.ts.
import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import type { Context } from "@temporalio/activity";
import type { Client } from "@temporalio/client";
import { LEASE_LIFE_MS } from "../../src/protocol/limits.js";
import { ACTIVITY, WORKFLOW } from "../../src/protocol/wire.js";
import { abortable, isNotFound } from "../../src/temporal/retries.js";
import { encodeDetails, type HeartbeatDetails, heartbeatDetailsOf } from "../execution/heartbeat-details.js";
import { runOf } from "../execution/outbox.js";
import type { StandbyBeats } from "./standby.js";

/** What a lease's heartbeat says of one call. */
export interface LeasedCall {
  /** The execution's task token, in base64. Unlike an activity id, it can never hit a successor. */
  token: string;
  workflowId: string;
  activityId: string;
  /** What to hand to the next execution, once the response is saved. */
  details?: HeartbeatDetails;
}

export interface LeaseArgs {
  /** The Temporal identity of the worker that holds the lease. */
  owner: string;
  calls: LeasedCall[];
}

export interface LeaseSettings {
  client: Client;
  taskQueue: string;
  standby: StandbyBeats;
}

/** How long a new lease's activity may take to start, before the lease is given up for another. */
const START_MS = 10_000;
const LONGEST_GAP_MS = 300;
const CALL_DEADLINE_MS = 2_000;

export class Lease {
  readonly id = `${WORKFLOW.lease}-${randomUUID()}`;
  readonly calls = new Set<Context>();
  /** Once this is false, the lease takes no more calls. */
  isOpen = true;
  /** Told when a beat has carried the changes that were made before it. */
  private joiners: (() => void)[] = [];
  private wake?: () => void;
  private hasStarted = false;

  constructor(private readonly settings: LeaseSettings) {}

  /** Settles when Temporal knows of the call. Calls that start together share one beat. */
  add(call: Context): Promise<void> {
    this.calls.add(call);
    return this.nextBeat();
  }

  /** Asks for a beat now, and settles when one that began after this has arrived. */
  nextBeat(): Promise<void> {
    return new Promise((resolve) => {
      this.joiners.push(resolve);
      if (this.hasStarted) this.wake?.();
    });
  }

  /** The lease's activity has started, so that it can be heartbeated. */
  started(): void {
    this.hasStarted = true;
    this.wake?.();
  }

  close(): void {
    this.isOpen = false;
    this.wake?.();
  }

  /** Keeps the lease until it has no calls, is closed, or has lapsed. */
  async hold(): Promise<void> {
    try {
      await this.start();
      await this.beatWhileNeeded();
    } finally {
      this.isOpen = false;
      this.settings.standby.drop(this.id);
      for (const resolve of this.joiners) resolve();
      // If this fails, the lease lapses and ends by itself.
      const { client } = this.settings;
      await this.call(() => client.workflowService.respondActivityTaskCompletedById(this.address)).catch(
        () => undefined,
      );
    }
  }

  private async start(): Promise<void> {
    const { client, taskQueue } = this.settings;
    // The calls that open the lease are added in this same turn of the event loop.
    await Promise.resolve();
    await this.call(
      () =>
        client.workflow.start(WORKFLOW.lease, {
          workflowId: this.id,
          taskQueue,
          // These are reaped even if the worker dies before its first beat.
          args: [{ owner: client.options.identity, calls: [...this.calls].map(describeCall) } satisfies LeaseArgs],
          workflowExecutionTimeout: LEASE_LIFE_MS,
          workflowTaskTimeout: CALL_DEADLINE_MS,
          // A busy worker's lease must not wait behind its backlog.
          requestEagerStart: true,
          priority: { priorityKey: 1 },
        }),
      START_MS,
    );
    if (!this.hasStarted) await this.pause(100);
  }

  private async beatWhileNeeded(): Promise<void> {
    const beganAt = Date.now();
    for (let hasBeaten = false; this.isOpen;) {
      const beatAt = Date.now();
      const carried = this.joiners.length;
      const outcome = await this.beat();
      if (outcome === "gone" && (hasBeaten || beatAt - beganAt > START_MS)) return;
      if (outcome === "sent") {
        hasBeaten = true;
        this.hasStarted = true;
        for (const resolve of this.joiners.splice(0, carried)) resolve();
      }
      // The larger the beat, the more new calls share it.
      const gapMs =
        beatAt + (outcome === "sent" ? Math.min(LONGEST_GAP_MS, 4 * (this.calls.size - 1)) : 100) - Date.now();
      if (gapMs > 0) await sleep(gapMs);
      if (outcome === "sent" && this.joiners.length === 0 && this.isOpen) {
        await this.pause(Math.max(0, beatAt + this.intervalMs - Date.now()));
      }
      if (this.calls.size === 0 && (this.joiners.length === 0 || outcome !== "sent")) return;
    }
  }

  /** A lone call must cost no more than a beat a second. Many calls can afford more room before the lease lapses. */
  private get intervalMs(): number {
    return this.calls.size < 10 ? 1_000 : this.calls.size < 60 ? 750 : 500;
  }

  private async beat(): Promise<"sent" | "gone" | "failed"> {
    const { client, standby } = this.settings;
    const details = await encodeDetails(client, this.address, [...this.calls].map(describeCall));
    const request = { ...this.address, details };
    standby.keep(request, this.intervalMs);
    try {
      await this.call(() => client.workflowService.recordActivityTaskHeartbeatById(request));
      return "sent";
    } catch (error) {
      return isNotFound(error) ? "gone" : "failed";
    }
  }

  private get address(): { namespace: string; workflowId: string; activityId: string } {
    return { namespace: this.settings.client.options.namespace, workflowId: this.id, activityId: ACTIVITY.lease };
  }

  /** Waits for this long, or until something wakes the lease. */
  private pause(ms: number): Promise<void> {
    return new Promise((resolve) => {
      const timer = setTimeout(resolve, ms);
      this.wake = () => {
        clearTimeout(timer);
        resolve();
      };
    });
  }

  /** The lease outlives the activity that opened it, so its calls must not end with that one. */
  private call<T>(call: () => Promise<T>, deadlineMs = CALL_DEADLINE_MS): Promise<T> {
    const { client } = this.settings;
    return abortable(client, undefined, () => client.withDeadline(Date.now() + deadlineMs, call));
  }
}

function describeCall(context: Context): LeasedCall {
  const { base64TaskToken: token, activityId } = context.info;
  const details = heartbeatDetailsOf(context);
  // Without a response nothing is handed on, so the execution's own details, and an intent in them, stay as they are.
  const handedOn = details.response && { ...details, intent: undefined };
  return { token, workflowId: runOf(context).workflowId, activityId, details: handedOn };
}
