import type { PipelineEvent, StageStatus, UndoOutcome } from "../protocol/events.js";
import type { StagePlan } from "../protocol/plan.js";
import { type OpenApprovals, trackApprovals } from "../protocol/state/approvals.js";
import type { Citation } from "../protocol/transcript.js";
import type { TokenUsage } from "../protocol/usage.js";
import type { Delivery } from "./delivery.js";
import type { ItemWait } from "./large-map-waits.js";

interface AttemptView {
  attempt: number;
  responseId?: string;
  /** How often another execution attached to the response. */
  resumes: number;
  text: string;
  reasoning?: string;
  citations?: Citation[];
  output?: unknown;
  usage?: TokenUsage;
  validationError?: string;
  /** Why there was another attempt. */
  retryReason?: string;
}

export interface StageView {
  id: string;
  status: StageStatus | "running";
  startedAt: number;
  endedAt?: number;
  usage?: TokenUsage;
  reused?: boolean;
  asksModel?: boolean;
  attempts: AttemptView[];
  tools: { callId: string; tool: string; arguments: string; result?: string; isError?: boolean }[];
  /** The answers and the outside event that it waits for. */
  waiting: OpenApprovals;
  progress?: { done: number; failed: number; total: number };
  /** For a loop, in place of `progress`. */
  loop?: { begun: number; maxRounds: number };
  sleepsUntil?: number;
  undo?: { outcome: UndoOutcome; message?: string };
  warnings: { code: string; message: string }[];
  error?: { code: string; message: string };
}

/** A run's stages, in the order they started, as its events so far describe them. */
export type RunView = Map<string, StageView>;

/** The plan of the stage that a delivery's event is of. */
export function planOf({ event, prefix, state }: Delivery): StagePlan | undefined {
  return "stageId" in event ? state.stages.get(event.stageId.slice(prefix.length))?.plan : undefined;
}

export function isLoop(plan: StagePlan | undefined): boolean {
  return plan?.kind === "child" && plan.loop !== undefined;
}

function stageOf(view: RunView, id: string, startedAt: number, status: StageView["status"] = "running"): StageView {
  const stage = view.get(id) ?? { id, status, startedAt, attempts: [], tools: [], waiting: new Map(), warnings: [] };
  view.set(id, stage);
  return stage;
}

/** Adds the stages that wait in the items of large maps. */
export function addItemWaits(view: RunView, waits: ItemWait[]): void {
  for (const { wait, since } of waits) stageOf(view, wait.stageId, since).waiting.set(wait.approvalId, wait);
}

/** `plan` is that of the event's stage. It tells a loop from a map. */
export function applyEvent(view: RunView, event: PipelineEvent, plan?: StagePlan): void {
  if (!("stageId" in event)) return;
  if (event.kind === "stage:start") countRound(view, event.stageId);
  // The items of a large map have no events but those of their undos.
  const stage = stageOf(view, event.stageId, event.at, event.kind === "stage:undo" ? "completed" : "running");
  trackApprovals(stage.waiting, event);

  switch (event.kind) {
    case "stage:end": {
      // A stage of plain code announces no attempt, so its last one is known only by the retry before it.
      const last = stage.attempts.at(-1);
      if (last?.retryReason && !stage.asksModel) attemptOf(stage, { attempt: last.attempt + 1 });
      Object.assign(stage, { status: event.status, endedAt: event.at, usage: event.tokenUsage });
      break;
    }
    case "stage:retry":
      attemptOf(stage, event).retryReason = event.reason;
      break;
    case "stage:llm-request":
      stage.asksModel = true;
      attemptOf(stage, event);
      break;
    case "stage:llm-response-created":
      attemptOf(stage, event).responseId = event.responseId;
      break;
    case "stage:llm-resumed":
      attemptOf(stage, event).resumes += 1;
      break;
    case "stage:llm-text-delta":
      attemptOf(stage, event).text += event.delta;
      break;
    case "stage:llm-reasoning-delta": {
      const attempt = attemptOf(stage, event);
      attempt.reasoning = (attempt.reasoning ?? "") + event.delta;
      break;
    }
    case "stage:llm-citation": {
      const attempt = attemptOf(stage, event);
      attempt.citations = [...(attempt.citations ?? []), event.citation];
      break;
    }
    case "stage:llm-call": {
      const { output, tokenUsage: usage, validationError } = event;
      const attempt = Object.assign(attemptOf(stage, event), { output, usage, validationError });
      attempt.responseId ??= event.rawResponseId;
      break;
    }
    case "stage:tool-call":
      stage.tools.push({ callId: event.callId, tool: event.tool, arguments: event.arguments });
      break;
    case "stage:tool-result": {
      const call = stage.tools.findLast(({ callId }) => callId === event.callId);
      if (call) Object.assign(call, { result: event.result, isError: event.isError });
      break;
    }
    case "stage:progress":
      if (isLoop(plan)) stage.loop = { begun: event.done, maxRounds: event.total };
      else stage.progress = { done: event.done, failed: event.failed, total: event.total };
      break;
    case "stage:sleep":
      stage.sleepsUntil = event.until;
      break;
    case "stage:event-judged":
      if (event.outcome === "invalid") stage.warnings.push({ code: "invalid_event", message: event.message ?? "" });
      break;
    case "stage:undo":
      stage.undo = { outcome: event.outcome, message: event.message };
      break;
    case "stage:reused":
      stage.reused = true;
      break;
    case "stage:warning":
      stage.warnings.push({ code: event.code, message: event.message });
      break;
    case "stage:error":
      stage.error = { code: event.code, message: event.message };
      break;
  }
}

/** A round has begun when one of its stages has. */
function countRound(view: RunView, path: string): void {
  const [, owner = "", round] = /^(.+)\[(\d+)\]\/[^/]+$/.exec(path) ?? [];
  const loop = view.get(owner)?.loop;
  if (loop) loop.begun = Math.max(loop.begun, Number(round) + 1);
}

function attemptOf(stage: StageView, { attempt }: { attempt: number }): AttemptView {
  const known = stage.attempts.findLast((each) => each.attempt === attempt);
  if (known) return known;
  const added = { attempt, resumes: 0, text: "" };
  stage.attempts.push(added);
  return added;
}
