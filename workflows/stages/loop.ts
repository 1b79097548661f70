import { CancellationScope } from "@temporalio/workflow";
import type { Fact } from "../../src/protocol/facts.js";
import type { ChildPlan } from "../../src/protocol/plan.js";
import type { StageState } from "../../src/protocol/state/run-state.js";
import { roundStep } from "../../src/protocol/steps.js";
import { NO_USAGE, sumUsage } from "../../src/protocol/usage.js";
import { endedBy, StepFailure, toStepFailure } from "../engine/failures.js";
import { type Sized, sized, type WorkflowRun } from "../engine/run.js";
import { runStep } from "../engine/step.js";
import { childContext, failureWithin } from "./child.js";
import { runItems } from "./child-runs.js";

/** Runs a `loopStage`: a step judges each round and makes the next one's input, and each round is a child run. */
export async function runLoopStage(run: WorkflowRun, stage: StageState, plan: ChildPlan): Promise<void> {
  const { id } = plan;
  const needs = run.inputOf(plan);
  const context = childContext(run, plan);
  let usage = NO_USAGE;

  async function runRounds(): Promise<Sized<unknown> | undefined> {
    let last: Sized<unknown> | undefined;
    for (let round = 0; ; round++) {
      const input = { value: { ...needs.value, last: last?.value }, bytes: needs.bytes + (last?.bytes ?? 0) };
      const step = { id: roundStep(id, round + 1), stage: plan, round, input, local: true, summary: `round ${round}` };
      const page = (await runStep(run, step)).facts.find((fact) => fact.type === "items");
      if (!page) return last;
      if (usage.simulated && context.owner) context.owner.madeUp = true;
      const outcome = await runItems(run, context, { offset: round, items: page.items }, 1);
      usage = sumUsage([usage, outcome.usage]);
      if (outcome.failure) throw new StepFailure(outcome.failure);
      last = sized(outcome.results[0]?.ok ? outcome.results[0].output : null);
    }
  }

  const scope = new CancellationScope({ cancellable: true, timeout: plan.timeoutMs });
  let ending: Fact[];
  try {
    const output = await scope.run(runRounds);
    // Its `when` has skipped it.
    if (stage.ended || !output) return;
    run.values.set(id, output);
    ending = [{ type: "ended", status: "completed", usage }];
  } catch (error) {
    const { failure, cause } = toStepFailure(error);
    run.causes.set(id, cause);
    ending = [{ ...endedBy(failureWithin(scope, run, failure) ?? failure), usage }];
  }
  await run.record(id, ending);
}
