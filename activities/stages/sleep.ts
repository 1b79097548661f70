import type { SleepDefinition } from "../../src/pipeline/definition.js";
import type { Fact } from "../../src/protocol/facts.js";
import { earlierStages, reusedEnding } from "../reuse/earlier-stages.js";
import type { StepContext } from "../worker-state.js";

/** Says when the sleep ends. One that ended in an earlier run is not slept again, unless it is now until a later time. */
export async function beginSleep(context: StepContext, stage: SleepDefinition): Promise<Fact[]> {
  const end = await stage.end(context.input.needs);
  if ("until" in end) return [{ type: "sleeping", ...end }];
  for await (const { stage: earlier, reusable } of earlierStages(context)) {
    const hasSlept = earlier.plan.kind === "sleep" && earlier.ended?.status === "completed";
    if (reusable && hasSlept) return [reusedEnding(context, earlier, null, {})];
  }
  return [{ type: "sleeping", ...end, until: Date.now() + end.forMs }];
}
