import { condition, defineQuery, defineSignal, setHandler } from "@temporalio/workflow";
import { QUERY, SIGNAL } from "../../src/protocol/wire.js";

/** The time by which a run sleeps, and waits for answers and events. The test environment can move it on. */
export class Clock {
  private skippedMs = 0;
  private readonly waits = new Set<{ deadline: number }>();

  constructor() {
    setHandler(defineSignal<[ms: number]>(SIGNAL.skipTime), (ms) => {
      if (Number.isFinite(ms) && ms > 0) this.skippedMs += ms;
    });
    setHandler(defineQuery<number | null>(QUERY.nextDeadline), () =>
      this.waits.size > 0 ? Math.min(...[...this.waits].map(({ deadline }) => deadline)) - this.now() : null,
    );
  }

  now(): number {
    return Date.now() + this.skippedMs;
  }

  /**
   * False when the deadline has come. True when `isWoken` holds or the clock has been moved, so call it in a loop.
   * It is not `async`, because one more `await` would change the order of commands in stored histories.
   */
  wait(isWoken: () => boolean, deadline: number, summary: string): Promise<boolean> {
    const { skippedMs } = this;
    // Temporal can take a second over even the shortest timer, and a test has skipped time in order not to wait.
    if (skippedMs > 0 && deadline <= this.now()) return Promise.resolve(isWoken());
    const wait = { deadline };
    const hasNews = (): boolean => isWoken() || this.skippedMs !== skippedMs;
    const waiting = condition(hasNews, Math.max(1, deadline - this.now()), { summary });
    const forget = (): boolean => this.waits.delete(wait);
    this.waits.add(wait);
    waiting.then(forget, forget);
    return waiting;
  }
}
