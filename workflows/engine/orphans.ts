import { condition, scheduleActivity } from "@temporalio/workflow";
import type { Orphan } from "../../src/protocol/state/run-state.js";
import { clip } from "../../src/protocol/text.js";
import { ACTIVITY, type CancelArgs } from "../../src/protocol/wire.js";
import { toStepFailure } from "./failures.js";
import type { WorkflowRun } from "./run.js";

/** Cancels each response that the run has given up, as soon as it has. */
export class OrphanCanceller {
  private taken = 0;
  private done = 0;

  constructor(private readonly run: WorkflowRun) {}

  get idle(): boolean {
    return this.done === this.run.state.orphans.length;
  }

  /** Never returns. Call it in a scope that cannot be cancelled. */
  async watch(): Promise<never> {
    const { orphans } = this.run.state;
    for (;;) {
      await condition(() => orphans.length > this.taken);
      for (const orphan of orphans.slice(this.taken)) void this.cancel(orphan, ++this.taken);
    }
  }

  private async cancel(orphan: Orphan, number: number): Promise<void> {
    const { pipeline, plan, tags } = this.run.state;
    const args: CancelArgs = { pipeline, version: plan?.version ?? "", tags, ...orphan };
    try {
      await scheduleActivity(ACTIVITY.cancel, [args], {
        activityId: `${ACTIVITY.cancel}:${number}`,
        summary: clip(orphan.responseId, 150),
        startToCloseTimeout: "15s",
        // The tries span `MISSING_RESPONSE_MS`.
        retry: { initialInterval: 200, maximumInterval: "5s", maximumAttempts: 13 },
      });
    } catch (error) {
      const message = `Response ${orphan.responseId} could not be cancelled: ${toStepFailure(error).message}`;
      await this.run.record(orphan.stage, [{ type: "warning", code: "cancel_failed", message }]);
    }
    this.done++;
  }
}
