import type { Stage } from "../pipeline/definition.js";
import { stage } from "../pipeline/stage.js";
import type { ChatStage } from "./chat-stage.js";
import type { ChatPatch } from "./patch.js";
import { runStage } from "./run-stage.js";
import { summaryStage } from "./summary-stage.js";
import { type TurnNeeds, type TurnValues, turnOf } from "./turn.js";

/** Makes a pipeline stage of each chat stage, and gives the needs of whatever follows them all. */
export function chainStages(
  pipelineId: string,
  request: TurnNeeds["request"],
  stages: readonly ChatStage[],
): TurnNeeds {
  const needs: TurnNeeds = { request };
  const ids = new Set<string>();
  let patches = 0;
  for (const chatStage of stages) {
    let id = chatStage.name;
    for (let repeat = 2; ids.has(id); repeat++) id = `${chatStage.name}_${repeat}`;
    ids.add(id);
    const position = patches++;
    needs[`patch${position}`] = patchStage({ pipelineId, id, needs: { ...needs } }, chatStage);
    const { summariser } = chatStage;
    if (summariser) needs[`patch${patches++}`] = summaryStage({ id, position, needs: { ...needs } }, summariser);
  }
  return needs;
}

/**
 * After an answer a stage completes with no change. If it were skipped, what follows would have to take it as
 * optional, and would then go on after its failure too.
 */
function patchStage(
  { pipelineId, id, needs }: { pipelineId: string; id: string; needs: TurnNeeds },
  chatStage: ChatStage,
): Stage<ChatPatch> {
  const { name, run, failOpen, last, summariser, local = false, ...policy } = chatStage;
  const isLocal = (values: TurnValues): boolean => {
    const { request, answer } = turnOf(values);
    return answer !== undefined || (typeof local === "function" && local(request));
  };
  return stage(id, {
    ...policy,
    needs,
    local: local === true || isLocal,
    run: async (values, { signal, tags, idempotencyKey, warn, begunInFormat1 }): Promise<ChatPatch> => {
      const { request, answer } = turnOf(values);
      if (answer !== undefined) return {};
      return runStage(chatStage, request, { pipelineId, signal, tags, idempotencyKey, warn, begunInFormat1 });
    },
  });
}
