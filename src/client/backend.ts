import { setTimeout as sleep } from "node:timers/promises";
import type { Client } from "@temporalio/client";
import { tsToMs } from "@temporalio/common/time";
import { scopedAbort } from "../abort.js";

const FIRST_CHECK_MS = 1_000;
const CHECK_EVERY_MS = 10_000;
/** A worker's poll lasts a minute, and the server lists a poller for some minutes after its last. */
const POLLER_LIFE_MS = 70_000;

interface WaitedRun {
  readonly taskQueue: string;
}

/** A connection, and the waits that are under way on it. */
export class Backend {
  private readonly waits = new Map<AbortController, WaitedRun | undefined>();
  private readonly unserved = new Set<string>();
  private timer?: NodeJS.Timeout;

  constructor(
    readonly temporal: Client,
    readonly taskQueue: string,
    private readonly onNoWorker: (message: string) => void,
  ) {}

  /**
   * A signal for one wait, which fires with `outer`, on `release`, and when the client closes. While `run` is
   * waited for, its queue is checked for workers, so that nobody waits in silence.
   */
  wait(outer: AbortSignal | undefined, run?: WaitedRun): { signal: AbortSignal; release(): void } {
    outer?.throwIfAborted();
    const controller = scopedAbort(outer);
    this.waits.set(controller, run);
    this.timer ??= setTimeout(() => this.checkWorkers(), FIRST_CHECK_MS).unref();
    const release = (): void => {
      this.waits.delete(controller);
      controller[Symbol.dispose]();
    };
    return { signal: controller.signal, release };
  }

  close(): void {
    clearTimeout(this.timer);
    for (const wait of this.waits.keys()) wait.abort(new Error("The Restage client was closed."));
  }

  /** What to tell someone whose work sits in a queue that no worker polls. */
  async missingWorker(taskQueue: string): Promise<string | undefined> {
    const { namespace } = this.temporal.options;
    const polled = async (): Promise<boolean> => {
      const { pollers } = await this.temporal.workflowService.describeTaskQueue({
        namespace,
        taskQueue: { name: taskQueue },
      });
      return pollers.some(({ lastAccessTime }) => Date.now() - tsToMs(lastAccessTime) < POLLER_LIFE_MS);
    };
    // Asked twice, as a worker that has only just started may not have polled yet.
    if ((await polled()) || (await sleep(1_000).then(polled))) return undefined;
    return `No worker is polling task queue "${taskQueue}" in namespace "${namespace}". Start one with \`restage worker FILE\` or \`restage dev FILE\`, or set RESTAGE_TASK_QUEUE.`;
  }

  private async checkWorkers(): Promise<void> {
    const queues = new Set([...this.waits.values()].flatMap((run) => run?.taskQueue ?? []));
    for (const queue of queues) {
      // The wait itself reports a server that is down.
      const message = await this.missingWorker(queue).catch(() => undefined);
      if (message && !this.unserved.has(queue)) this.onNoWorker(`${message} The run waits until there is one.`);
      if (message) this.unserved.add(queue);
      else this.unserved.delete(queue);
    }
    this.timer = this.waits.size > 0 ? setTimeout(() => this.checkWorkers(), CHECK_EVERY_MS).unref() : undefined;
  }
}
