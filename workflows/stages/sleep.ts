import type { SleepPlan } from "../../src/protocol/plan.js";
import { StepFailure } from "../engine/failures.js";
import { HALT_FAILURE } from "../engine/halt.js";
import type { WorkflowRun } from "../engine/run.js";
import { runStep } from "../engine/step.js";

/** One step says when the sleep ends, and a timer waits for that. */
export async function runSleepStage(run: WorkflowRun, plan: SleepPlan): Promise<void> {
  const { id } = plan;
  const { facts } = await runStep(run, { id, stage: plan, input: run.inputOf(plan), local: true, summary: "time" });
  const sleep = facts.find((fact) => fact.type === "sleeping");
  if (!sleep) return;
  const deadline = sleep.forMs === undefined ? sleep.until : run.clock.now() + sleep.forMs;
  const isDropped = (): boolean => run.halted || run.state.stages.get(id)?.ended !== undefined;
  while (await run.clock.wait(isDropped, deadline, id)) {
    if (isDropped()) throw new StepFailure(HALT_FAILURE);
  }
  await run.record(id, [{ type: "ended", status: "completed", value: null, digest: sleep.digest }]);
}
