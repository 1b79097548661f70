import type { EventDefinition } from "../../src/pipeline/definition.js";
import type { Fact } from "../../src/protocol/facts.js";
import type { StepContext } from "../worker-state.js";
import { judgeValue } from "./judge-value.js";

/** Begins the wait or, when the step brings an event, judges that. A rerun reuses nothing here: it inherits the events. */
export async function awaitOrJudge(context: StepContext, stage: EventDefinition): Promise<Fact[]> {
  const { answer } = context.execution.args;
  return answer ? judgeValue(context, stage.schema, answer.value) : [{ type: "awaited" }];
}
