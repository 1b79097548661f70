// Where the test environment's stand-ins and clock meet its client and its worker.
import type { Client, WorkflowClientInterceptor } from "@temporalio/client";
import type { ActivityInterceptorsFactory } from "@temporalio/worker";
import { runOf } from "../../activities/execution/outbox.js";
import type { RunAddress } from "../protocol/identity.js";
import type { StepArgs } from "../protocol/steps.js";
import { isReport, RESERVED_PREFIX } from "../protocol/wire.js";
import { readStart } from "../temporal/snapshot.js";
import type { StandIns } from "./stand-ins.js";
import type { VirtualClock } from "./virtual-clock.js";

/** Adds the id of each run that the client starts to `ids`. */
export function noteStarts(ids: Set<string>): WorkflowClientInterceptor {
  return {
    async startWithDetails(input, next) {
      const started = await next(input);
      if (!input.workflowType.startsWith(RESERVED_PREFIX)) ids.add(input.options.workflowId);
      return started;
    },
  };
}

export function interceptSteps(client: Client, standIns: StandIns, clock: VirtualClock): ActivityInterceptorsFactory {
  return (context) => ({
    inbound: {
      async execute(input, next) {
        if (context.info.activityType.startsWith(RESERVED_PREFIX)) return next(input);
        const run = runOf(context);
        const address = async (): Promise<Pick<RunAddress, "labels" | "rootRunId">> =>
          (await readStart(client, run)).options.place?.address ?? { labels: [], rootRunId: run.runId };
        // Every other activity of this worker is a step.
        const args = await standIns.redirect(context, input.args[0] as StepArgs, async () => (await address()).labels);
        const result = await next({ ...input, args: [args] });
        return isReport(result) ? clock.correct(result, run.runId, async () => (await address()).rootRunId) : result;
      },
    },
  });
}
