import type { StageReport } from "./result.js";
import type { RerunSource } from "./reuse.js";
import type { Message, ToolCall } from "./transcript.js";

// A step is one activity. Its id is the stage's, then `/round` for later model rounds and `/round.n` for tool calls.

export function roundStep(stage: string, round: number): string {
  return round === 1 ? stage : `${stage}/${round}`;
}

export function toolStep(stage: string, round: number, index: number): string {
  return `${stage}/${round}.${index + 1}`;
}

export function stageOfStep(step: string): string {
  const slash = step.indexOf("/");
  return slash < 0 ? step : step.slice(0, slash);
}

/** The values that a step works on. */
export interface StepInput {
  needs: Record<string, unknown>;
  reports: Record<string, StageReport>;
  /** A tool loop's rounds so far. */
  transcript?: Message[];
}

/** A request to a model that has not ended, as far as the run knows. */
export interface OpenRequest {
  model: number;
  digest: string;
  runId?: string;
  responseId?: string;
  /** How much of its text has been recorded. */
  offset: number;
}

/** What the run remembers of a step, so that any execution can carry on where the last one stopped. */
export interface StepMemory {
  /** Failed attempts. For a model, those of this round on the current model. */
  failures: number;
  /** The failures that may have been paid for. */
  billed: number;
  /** How many models of the stage's list have been given up. */
  fallbacks: number;
  /** The number that events give the next request. */
  attempt: number;
  /** Why the last answer was rejected. */
  feedback?: string;
  promptDigest?: string;
  open?: OpenRequest;
  /** How many batches of text the step may still write to history. */
  textBatches: number;
  /** Set once the run's token budget is spent. */
  overBudget?: boolean;
}

export interface StepArgs {
  pipeline: string;
  version: string;
  step: string;
  /** The id of the run as it was started. A reset gives the run another, and leaves this one. */
  origin: string;
  memory: StepMemory;
  /** Left out when it is large: the activity then asks for it, and history is spared a copy. */
  input?: StepInput;
  /** Run this tool call of the stage, not the stage. */
  toolCall?: ToolCall;
  /** Check this answer to the stage's question. */
  answer?: { value: unknown };
  /** The shortest time between batches of text. Absent when the run is not live. */
  liveMs?: number;
  /** Whether the run has a token budget. */
  budgeted?: boolean;
  sources?: RerunSource[];
  trace?: Record<string, string>;
}
