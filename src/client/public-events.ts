import { type ChunkEvent, isChunkEvent } from "../protocol/chunks.js";
import type { PipelineEvent } from "../protocol/events.js";
import { outputEdges, type Plan, stagesOf } from "../protocol/plan.js";
import { stageOfPath } from "../protocol/reuse.js";
import type { RunState, StageState } from "../protocol/state/run-state.js";
import type { Delivery } from "./delivery.js";

/** What a browser is shown besides the text and citations of the run's output. */
export interface Audience {
  /**
   * Stages whose text is sent as well as the output's. A path reaches into children: `review/draft`, `each[3]/draft`.
   * The name of a `pipelineStage` or a map stands for its children's output.
   */
  stages?: readonly string[];
  /** Sends the reasoning of the stages whose text is sent. It can quote prompts and tools' results. Default false. */
  reasoning?: boolean;
}

/** In a delivery's `outputOf`, the run that is being read. */
export const WHOLE_RUN = "";

/** An event does not say whose text may be shown, so the stream that yields it notes that here. */
const shown = new WeakMap<PipelineEvent, unknown>();

/** Whether a stage's text is the output of its pipeline, or a part of it. */
export function isOutputStage(plan: Plan | undefined, stageId: string): boolean {
  if (!plan) return false;
  // Any round of a loop may yet be rejected.
  if (plan.stages.some((stage) => stage.id === stageId && stage.kind === "child" && stage.loop)) return false;
  const edges = outputEdges(plan);
  // A format 1 plan names no answer stage, but a chat's two last stages always had these ids.
  const isChat = edges.some(({ stage }) => stage === "chat:response");
  const answerStage = plan.answerStage ?? (isChat ? "chat:model" : undefined);
  return stageId === answerStage || edges.flatMap(stagesOf).includes(stageId);
}

/** `each/draft` names the draft of every item of the map, and `each[3]/draft` that of one. */
function namesPath(name: string, path: string): boolean {
  const [wanted, parts] = [name.split("/"), path.split("/")];
  if (wanted.length !== parts.length) return false;
  return parts.every((part, index) => wanted[index] === part || wanted[index] === stageOfPath(part));
}

/** Whether a `check` may still reject what the stage writes. A format 1 plan does not say, so there may be one. */
export function isChecked({ plan }: StageState): boolean {
  return plan.kind === "llm" && (plan.checked ?? true);
}

/** The model stage that a delivery's event is of. */
export function modelStageOf({ event, prefix, state }: Delivery): StageState | undefined {
  const stage = "stageId" in event ? state.stages.get(event.stageId.slice(prefix.length)) : undefined;
  return stage?.plan.kind === "llm" ? stage : undefined;
}

/** Whether the event's stage is the run's output, or one of `stages`. */
export function isShown({ event, outputOf }: Delivery, { stages = [] }: Audience): boolean {
  const isNamed = (path: string): boolean => stages.some((name) => namesPath(name, path));
  return outputOf.includes(WHOLE_RUN) || ("stageId" in event && [event.stageId, ...outputOf].some(isNamed));
}

/** The answer that an event makes final, as the model gave it. */
export function finalAnswer(event: PipelineEvent, stage: StageState): { answer: unknown; attempt: number } | undefined {
  if (event.kind === "stage:reused") {
    return { answer: "raw" in stage.basis ? stage.basis.raw : stage.ended?.value, attempt: 1 };
  }
  if (event.kind !== "stage:llm-call" || event.validationError !== undefined) return undefined;
  return { answer: event.output, attempt: event.attempt };
}

/** An answer that could not be shown while it was written is shown whole, by the event that makes it final. */
function heldAnswer(event: PipelineEvent, stage: StageState): ReturnType<typeof finalAnswer> {
  return isChecked(stage) || event.kind === "stage:reused" ? finalAnswer(event, stage) : undefined;
}

/** The reasoning and citations that go with such an answer. */
export function releasedBy(event: PipelineEvent, state: RunState): ChunkEvent[] {
  if (!("stageId" in event)) return [];
  const { at, stageId } = event;
  const stage = state.stages.get(stageId);
  const held = stage && heldAnswer(event, stage);
  if (!held) return [];
  const place = { at, stageId, attempt: held.attempt };
  const { reasoning, citations } = stage.call;
  const cited = citations.map((citation): ChunkEvent => ({ kind: "stage:llm-citation", ...place, citation }));
  return reasoning ? [{ kind: "stage:llm-reasoning-delta", ...place, delta: reasoning }, ...cited] : cited;
}

/**
 * The chunk that an event adds for an audience. What a `check` may reject is held back, and comes whole with the answer
 * that is accepted. So does a reused answer.
 */
export function publicChunk(delivery: Delivery, audience: Audience = {}): ChunkEvent | undefined {
  const { event, released } = delivery;
  const stage = modelStageOf(delivery);
  if (!stage || !("stageId" in event) || !isShown(delivery, audience)) return undefined;
  if (event.kind === "stage:llm-reasoning-delta" && !audience.reasoning) return undefined;
  if (isChunkEvent(event)) return released || !isChecked(stage) ? event : undefined;

  const held = heldAnswer(event, stage);
  if (!held) return undefined;
  const { at, stageId } = event;
  const delta = typeof held.answer === "string" ? held.answer : JSON.stringify(held.answer);
  return delta ? { kind: "stage:llm-text-delta", at, stageId, attempt: held.attempt, delta } : undefined;
}

/** Sets what `publicEvent` passes for an event that is not public in itself. */
export function showAs(event: PipelineEvent, data: unknown): void {
  if (data === undefined) shown.delete(event);
  else shown.set(event, data);
}

/**
 * What a browser may see of an event: status, and the text and citations of the run's output once no `check` can reject
 * them. Other stages' text, reasoning, prompts, tool calls, questions, response ids and errors' messages stay behind.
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
    case "stage:sleep":
    case "stage:event-awaited":
      return event;
    case "stage:approval-requested": {
      const { kind, at, stageId, approvalId } = event;
      return { kind, at, stageId, approvalId };
    }
    default:
      return shown.get(event);
  }
}
