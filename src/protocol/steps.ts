import type { PlannedToolCall, RecordedConversation, ToolOffer } from "./facts.js";
import type { ModelRef, RerunSource, RunAddress, StageIdentity } from "./identity.js";
import type { StageShape } from "./plan.js";
import type { StageReport } from "./result.js";
import type { CallPhase } from "./state/model-call.js";
import type { Tags } from "./tags.js";
import type { Message } from "./transcript.js";
import type { OpenUndo } from "./undo.js";

// A step is one activity. Its id is the stage's, then `/round` for later rounds and `/round.n` for tool calls.

export function roundStep(stage: string, round: number): string {
  return round === 1 ? stage : `${stage}/${round}`;
}

export function toolStep(stage: string, round: number, index: number): string {
  return `${stage}/${round}.${index + 1}`;
}

/** The label of the child run that a call is: `assist[research.1.2]` for the second call of the first round. */
export function childLabel(step: string, tool: string): string {
  return `${step.replace("/", `[${tool}.`)}]`;
}

/** The tool of a label that `childLabel` made. */
export function toolOfLabel(label: string): string | undefined {
  return /^[^/[]+\[([\w-]+)\.\d+\.\d+\]$/.exec(label)?.[1];
}

export function undoStep(stage: string, number: number): string {
  return `${stage}/undo-${number}`;
}

export function isUndoStep(step: string): boolean {
  return step.includes("/undo-");
}

export function stageOfStep(step: string): string {
  const slash = step.indexOf("/");
  return slash < 0 ? step : step.slice(0, slash);
}

/** The values that a step works on. */
export interface StepInput {
  needs: Record<string, unknown>;
  reports: Record<string, StageReport>;
  /** After a tool loop's first round: what the loop began with, and its rounds so far. */
  conversation?: RecordedConversation;
  transcript?: Message[];
  /** For a loop, the output of the round before. For an undo, the result of its stage. */
  last?: unknown;
}

/** What the run remembers of a model stage's call. */
export interface CallMemory {
  phase: CallPhase;
  /** Counted from 1. */
  round: number;
  /** The models of the stage's list that have been given up. */
  givenUp: ModelRef[];
  /** Why the last answer was rejected. */
  feedback?: string;
  /** Hashes of the prompts and of the conversation that history holds, so that neither is written twice. */
  promptDigest?: string;
  conversationDigest?: string;
  /** In the first round: the tools that an earlier execution chose. Later rounds have them in their input. */
  offer?: ToolOffer;
  /** How many batches of text the step may still write to history. */
  textBatches: number;
  /** How much reasoning the round may record. */
  reasoningRoom: number;
}

/** What the run remembers of a step, so that any execution can carry on where the last one stopped. */
export interface StepMemory {
  /** Failed attempts. For a model, those of this round on the current model. */
  failures: number;
  /** The failures that may have been paid for. */
  billed: number;
  /** The number that events give the next attempt. */
  attempt: number;
  /** For a model round. */
  call?: CallMemory;
  /** For an answer to an approval stage: the id of the question. */
  approvalId?: string;
  /** Set once the run's token budget is spent. */
  overBudget?: boolean;
  /** Set once nothing can use the step's result. What is under way may finish, and nothing new starts. */
  halted?: boolean;
  /** Set once the run is close to Temporal's limit on signals, so that no new attempt may start. */
  outOfSignals?: boolean;
}

/** The argument of a step's activity. Release 0.1 wrote no `format`, `identity` or `shape`, and another `memory`. */
export interface StepArgs {
  format?: number;
  pipeline: string;
  version: string;
  step: string;
  /** The Temporal run id of the run as it was started. A reset gives the run another, and leaves this one. */
  origin: string;
  identity?: StageIdentity;
  /** Set when the step works on what the simulator of `restage dev` made up. */
  madeUp?: boolean;
  /** What the run's plan says of the stage. */
  shape?: StageShape;
  /** For a step that may ask a person. */
  address?: RunAddress;
  memory: StepMemory;
  /** Left out when it is large: the activity then asks for it, and history is spared a copy. */
  input?: StepInput;
  /** Large needs that `input` leaves out, each with the stage that made it. A worker asks for each only once. */
  sharedNeeds?: Record<string, string>;
  /** Run this tool call of the stage, not the stage. */
  toolCall?: PlannedToolCall;
  /** For a loop: the number of the round that may follow, from 0. */
  round?: number;
  /** Undo this stage of `pipeline`, which may be that of a child. */
  undo?: Pick<OpenUndo, "stage" | "work" | "path">;
  /** Check this answer to the stage's question, or this event. */
  answer?: { value: unknown };
  /** The shortest time between batches of text. Absent when the run is not live. */
  liveMs?: number;
  sources?: RerunSource[];
  trace?: Record<string, string>;
  tags?: Tags;
}
