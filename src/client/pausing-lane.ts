import type { Pipeline } from "../pipeline/definition.js";
import type { Report } from "../protocol/facts.js";
import type { RunState } from "../protocol/state/run-state.js";
import type { Backlog } from "./backlog.js";
import { ProviderLane } from "./provider-lane.js";

/**
 * The provider lane for a consumer that may be slow. A provider cannot be told to wait, so its streams are closed when
 * the backlog is full and opened again when it is empty. The reducer drops the text that is then read a second time.
 */
export class PausingLane {
  private readonly lane: ProviderLane;
  private readonly stopped = new AbortController();
  private paused = false;

  constructor(
    pipeline: Pipeline,
    state: RunState,
    private readonly backlog: Backlog,
    deliver: (report: Report) => void,
  ) {
    this.lane = new ProviderLane(pipeline, state, (report) => {
      if (this.paused) return;
      deliver(report);
      if (backlog.full) this.pause();
    });
  }

  /** Follows the responses that are open now, unless the consumer is behind. */
  sync(): void {
    if (!this.paused && !this.stopped.signal.aborted) this.lane.sync();
  }

  stop(): void {
    this.stopped.abort();
    this.lane.stop();
  }

  private pause(): void {
    this.paused = true;
    this.lane.stop();
    const resume = (): void => {
      this.paused = false;
      this.sync();
    };
    // The wait fails only when the lane has been stopped for good.
    this.backlog.drained(this.stopped.signal).then(resume, () => undefined);
  }
}
