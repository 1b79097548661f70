import type { Input, Stage } from "../pipeline/definition.js";
import { stage } from "../pipeline/stage.js";
import type { ChatStage } from "./chat-stage.js";
import { applyPatch, type ChatPatch } from "./patch.js";
import { type ChatInput, type ChatRequest, withoutRepeatedQuery } from "./request.js";
import { runStage } from "./run-stage.js";

/** What it takes to rebuild the request at some point of a turn: the input, and the patch of each earlier stage. */
export type TurnNeeds = { request: Input<ChatInput, ChatRequest>; [patch: `patch${number}`]: Stage<ChatPatch> };
export type TurnValues = { request: ChatRequest; [patch: `patch${number}`]: ChatPatch };

/** The request after the stages so far, and the answer if one of them gave it. */
export function turnOf(values: TurnValues): { request: ChatRequest; answer?: string } {
  let request = withoutRepeatedQuery(values.request);
  for (let position = 0; ; position++) {
    const patch = values[`patch${position}`];
    if (!patch) return { request };
    request = applyPatch(request, patch);
    if (patch.answer !== undefined) return { request, answer: patch.answer };
  }
}

/** Makes a pipeline stage of each chat stage, and gives the needs of whatever follows them all. */
export function chainStages(
  pipelineId: string,
  request: TurnNeeds["request"],
  stages: readonly ChatStage[],
): TurnNeeds {
  const needs: TurnNeeds = { request };
  const ids = new Set<string>();
  for (const [position, chatStage] of stages.entries()) {
    let id = chatStage.name;
    for (let repeat = 2; ids.has(id); repeat++) id = `${chatStage.name}_${repeat}`;
    ids.add(id);
    needs[`patch${position}`] = patchStage({ pipelineId, id, needs: { ...needs } }, chatStage);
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
  const { name, run, failOpen, last, local = false, ...policy } = chatStage;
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
