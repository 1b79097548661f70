import type { Input, Stage } from "../pipeline/definition.js";
import { applyPatch, type ChatPatch } from "./patch.js";
import { type ChatInput, type ChatRequest, withoutRepeatedQuery } from "./request.js";

/** What it takes to rebuild the request at some point of a turn: the input, and the patch of each earlier stage. */
export type TurnNeeds = { request: Input<ChatInput, ChatRequest>; [patch: `patch${number}`]: Stage<ChatPatch> };
export type TurnValues = { request: ChatRequest; [patch: `patch${number}`]: ChatPatch };

/** The request after the stages so far, or after the first `patches` of them, and the answer if one of them gave it. */
export function turnOf(
  values: TurnValues,
  patches = Number.POSITIVE_INFINITY,
): { request: ChatRequest } & Pick<ChatPatch, "answer" | "remember"> {
  let request = withoutRepeatedQuery(values.request);
  for (let position = 0; ; position++) {
    const patch = values[`patch${position}`];
    if (!patch || position === patches) return { request };
    request = applyPatch(request, patch);
    if (patch.answer !== undefined) return { request, answer: patch.answer, remember: patch.remember };
  }
}

export function isUnanswered(values: TurnValues): boolean {
  return turnOf(values).answer === undefined;
}
