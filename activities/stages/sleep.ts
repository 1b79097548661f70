import type { SleepDefinition } from "../../src/pipeline/definition.js";
import type { Fact } from "../../src/protocol/facts.js";
import { earlierStages, reusedEnding } from "../reuse/earlier-stages.js";
import type { StepContext } from "../worker-state.js";

/** Says when the sleep ends. One that ended in an earlier run is kept, unless other needs may give it another moment. */
export async function beginSleep(context: StepContext, stage: SleepDefinition): Promise<Fact[]> {
  const { input, needsDigest: digest } = context;
  const end = await stage.end(input.needs);
  for await (const { stage: earlier, reusable } of earlierStages(context)) {
    const hasSlept = earlier.plan.kind === "sleep" && earlier.ended?.status === "completed";
    if (reusable && hasSlept && ("forMs" in end || earlier.ended?.digest === digest))
      return [reusedEnding(context, earlier, null, {})];
  }
  return [{ type: "sleeping", digest, ...end, until: "until" in end ? end.until : Date.now() + end.forMs }];
}
