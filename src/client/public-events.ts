import type { PipelineEvent } from "../protocol/events.js";
import { outputEdges, type Plan } from "../protocol/plan.js";
import { stageOfPath } from "../protocol/reuse.js";
import type { Delivery } from "./delivery.js";

type TextDelta = Extract<PipelineEvent, { kind: "stage:llm-text-delta" }>;

/** In a delivery's `outputOf`, the run that is being read. */
export const WHOLE_RUN = "";

/** An event does not say whose text may be shown, so the stream that yields it notes that here. */
const publicTexts = new WeakMap<PipelineEvent, TextDelta>();

/** Whether a stage's text is the output of its pipeline, or a part of it. */
export function isOutputStage(plan: Plan | undefined, stageId: string): boolean {
  if (!plan) return false;
  const edges = outputEdges(plan);
  // A format 1 plan names no answer stage, but a chat's two last stages always had these ids.
  const isChat = edges.some(({ stage }) => stage === "chat:response");
  const answerStage = plan.answerStage ?? (isChat ? "chat:model" : undefined);
  return stageId === answerStage || edges.some(({ stage }) => stage === stageId);
}

/** `each/draft` names the draft of every item of the map, and `each[3]/draft` that of one. */
function namesPath(name: string, path: string): boolean {
  const [wanted, parts] = [name.split("/"), path.split("/")];
  if (wanted.length !== parts.length) return false;
  return parts.every((part, index) => wanted[index] === part || wanted[index] === stageOfPath(part));
}

/**
 * The text that an event adds for an audience, if its stage is the run's output or one of `stages`. Text that a
 * `check` may reject is held back, and comes whole with the answer that is accepted. So does a reused answer.
 */
export function publicText(delivery: Delivery, stages: readonly string[] = []): TextDelta | undefined {
  const { event, prefix, state, outputOf } = delivery;
  if (!("stageId" in event)) return undefined;
  const { at, stageId } = event;
  const stage = state.stages.get(stageId.slice(prefix.length));
  const isNamed = (path: string): boolean => stages.some((name) => namesPath(name, path));
  if (stage?.plan.kind !== "llm") return undefined;
  if (!outputOf.includes(WHOLE_RUN) && ![stageId, ...outputOf].some(isNamed)) return undefined;

  const whole = (answer: unknown, attempt: number): TextDelta | undefined => {
    const delta = typeof answer === "string" ? answer : JSON.stringify(answer);
    return delta ? { kind: "stage:llm-text-delta", at, stageId, attempt, delta } : undefined;
  };
  // A format 1 plan does not say whether there is a check, so there may be one.
  const checked = stage.plan.checked ?? true;
  if (event.kind === "stage:llm-text-delta") return checked ? undefined : event;
  if (event.kind === "stage:reused") return whole("raw" in stage.basis ? stage.basis.raw : stage.ended?.value, 1);
  const accepted = event.kind === "stage:llm-call" && event.validationError === undefined;
  return checked && accepted ? whole(event.output, event.attempt) : undefined;
}

/** Lets `publicEvent` pass the text of this delivery's event, if it has any that may be shown. */
export function markPublicText(delivery: Delivery, stages?: readonly string[]): void {
  const text = publicText(delivery, stages);
  if (text) publicTexts.set(delivery.event, text);
}

/**
 * What a browser may see of an event: status, and the text of the run's output once no `check` can reject it.
 * Other stages' text, prompts, tool calls, questions, response ids and the messages of errors stay on the server.
 *
 * Pass the very object that `run.events()` yielded or `select` was given. Of a copy, no text is passed.
 */
export function publicEvent(event: PipelineEvent): unknown {
  switch (event.kind) {
    case "pipeline:start":
    case "pipeline:end":
    case "stage:start":
    case "stage:end":
    case "stage:retry":
    case "stage:progress":
      return event;
    case "stage:approval-requested": {
      const { kind, at, stageId, approvalId } = event;
      return { kind, at, stageId, approvalId };
    }
    default:
      return publicTexts.get(event);
  }
}
