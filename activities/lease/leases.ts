import type { Context } from "@temporalio/activity";
import { messageOf } from "../../src/protocol/text.js";
import { isUnavailable } from "../../src/temporal/retries.js";
import { Lease } from "./lease.js";
import type { StandbyBeats } from "./standby.js";

/** Keeps a beat small, and lets several workers share the reaping of a busy one. */
const CALLS_PER_LEASE = 250;
/** How long a call waits for the beat that puts it on a lease, or takes it off. Then it goes on without. */
const BEAT_WAIT_MS = 1_000;

/** A call's place on the worker's leases. Dispose of it when the call ends. */
export interface LeasePlace extends Disposable {
  joined: Promise<void>;
  /** Takes the call off the lease before work that a false lapse would repeat. It settles when Temporal knows. */
  leave(): Promise<void>;
}

/** The leases of one worker. They exist only while it has calls that can be resumed. */
export class Leases {
  private readonly held = new Map<Lease, Promise<void>>();
  /** For each call: what makes it ask Temporal at once whether it is still wanted. */
  private readonly calls = new Map<Context, () => void>();
  private isClosed = false;

  constructor(private readonly standby: StandbyBeats) {}

  join(call: Context, onLapse: () => void): LeasePlace {
    this.calls.set(call, onLapse);
    const remove = (): Lease[] => {
      this.calls.delete(call);
      return [...this.held.keys()].filter((lease) => lease.calls.delete(call));
    };
    return {
      joined: briefly(this.place(call)),
      leave: () => briefly(Promise.all(remove().map((lease) => lease.nextBeat()))),
      [Symbol.dispose]: () => void remove(),
    };
  }

  /** This worker's lease with that workflow id, if it is one of its own. */
  own(id: string): Lease | undefined {
    return [...this.held.keys()].find((lease) => lease.id === id);
  }

  /** Call it when the worker has stopped, and before its connection is closed. */
  async close(): Promise<void> {
    this.isClosed = true;
    for (const lease of this.held.keys()) lease.close();
    await Promise.all([...this.held.values(), this.standby.close()]);
  }

  private async place(call: Context): Promise<void> {
    if (this.isClosed) return;
    const roomy = [...this.held.keys()].find(({ isOpen, calls }) => isOpen && calls.size < CALLS_PER_LEASE);
    await (roomy ?? this.open(call)).add(call);
  }

  private open({ client, info, log }: Context): Lease {
    const lease = new Lease({ client, taskQueue: info.taskQueue, standby: this.standby });
    const holding = lease.hold().then(
      () => this.moveCalls(lease),
      (error: unknown) => {
        const isOutage = isUnavailable(error);
        if (!isOutage) log.warn(`A lease could not be held, so a crash would be noticed late: ${messageOf(error)}`);
        setTimeout(() => this.moveCalls(lease), isOutage ? 500 : 10_000).unref();
      },
    );
    this.held.set(lease, holding);
    return lease;
  }

  /** The lease has lapsed, or reached its age. Some of its calls may have gone to other executions meanwhile. */
  private moveCalls(lease: Lease): void {
    this.held.delete(lease);
    for (const call of lease.calls) {
      this.calls.get(call)?.();
      void this.place(call);
    }
  }
}

function briefly(beat: Promise<unknown>): Promise<void> {
  return new Promise((resolve) => {
    const timer = setTimeout(resolve, BEAT_WAIT_MS).unref();
    void beat.then(() => {
      clearTimeout(timer);
      resolve();
    });
  });
}
