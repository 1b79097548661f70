// The part of a request that attaching to its response needs. None of it depends on the stage's needs.
import { type LlmRequest, type Model, modelName } from "../../src/models/model.js";
import type { LlmDefinition } from "../../src/pipeline/definition.js";
import type { ModelRef } from "../../src/protocol/identity.js";

/** What says how an answer is to be read. */
export function answerSettings(stage: LlmDefinition): Pick<LlmRequest<unknown>, "outputSchema" | "tools"> {
  // Without `run` the model hands its calls back, and each becomes an activity.
  const functions = stage.tools.map(({ type, name, description, input }) => ({ type, name, description, input }));
  return { outputSchema: stage.output, tools: [...functions, ...stage.hostedTools] };
}

/** A deploy may have renamed the model. The response is still the one that the old name was billed for. */
export function nameToResumeUnder(reader: Model, madeBy: ModelRef): string | undefined {
  return madeBy.endpoint !== undefined && madeBy.name !== modelName(reader) ? madeBy.name : undefined;
}
