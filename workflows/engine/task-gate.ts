import { CancellationScope, condition, sleep } from "@temporalio/workflow";

const TASK_BYTES = 2_000_000;

/**
 * Spreads large commands over several workflow tasks: a task that answers with more than 4 MB makes the
 * server terminate the run. A timer is the one sure way to end a task, so the count restarts only after one.
 */
export class TaskGate {
  private used = 0;
  private reserved = 0;
  private flush?: Promise<void>;

  /** Waits until a command of this size fits. */
  async take(bytes: number): Promise<void> {
    (await this.reserve(bytes))(bytes);
  }

  /** For a command whose size is known only later: holds `most` until the returned function is told the size. */
  async reserve(most: number): Promise<(bytes: number) => void> {
    while (this.used + this.reserved > 0 && this.used + this.reserved + most > TASK_BYTES) {
      if (this.reserved > 0) {
        const before = this.reserved;
        await CancellationScope.nonCancellable(() => condition(() => this.reserved !== before));
      } else {
        this.flush ??= CancellationScope.nonCancellable(() => sleep(1)).then(() => {
          this.used = 0;
          this.flush = undefined;
        });
        await this.flush;
      }
    }
    this.reserved += most;
    return (bytes) => {
      this.reserved -= most;
      this.used += bytes;
    };
  }
}
