import type { StageStatus, UndoOutcome } from "./events.js";
import type { Citation } from "./transcript.js";
import type { TokenUsage } from "./usage.js";

export interface Failure {
  /** Stable, such as `schema_validation`, `invalid_input` or `payload_too_large`. */
  code: string;
  message: string;
  /** The start of what a model had written before it refused or was cut off. */
  text?: string;
}

/** What a model gave beside its answer in a stage's last attempt. It is set when the stage ends. */
export interface ReasoningAndCitations {
  /** The reasoning that the provider showed, with a blank line between the rounds of a tool loop. */
  reasoning?: string;
  citations?: Citation[];
  /** Set when some of either was left out of the report for its size. */
  truncated?: boolean;
}

export interface StageReport extends ReasoningAndCitations {
  status: StageStatus | "pending" | "running";
  /** Requests to the model, or for other stages executions of their code. A resume is not one. */
  attempts: number;
  /** Over every attempt, round and child run. */
  usage?: TokenUsage;
  /** For a model stage: its usage by the name of each model that was billed. */
  usageByModel?: Record<string, TokenUsage>;
  responseId?: string;
  /** The model that was asked last. */
  model?: string;
  error?: Failure;
  /** Set when a rerun took the result from an earlier run. */
  reused?: boolean;
  /** Set when the stage ended while its code or a tool was still running, so that it may yet have had its effect. */
  outcomeUnknown?: boolean;
  /** How its `undo` went, or those in its children. One that failed counts for all. */
  undo?: UndoOutcome;
}

/** What the workflow returns. */
export interface RunResult<Output = unknown> {
  output: Output;
  usage: TokenUsage;
  stages: Record<string, StageReport>;
  /** Set when the simulator of `restage dev` answered in a model's place, so that the output is made up. */
  simulated?: boolean;
}

/** The first of the details of a failed workflow's failure. `stage` is absent when no stage is to blame. */
export interface RunFailure extends Failure {
  stage?: string;
  usage: TokenUsage;
  stages: Record<string, StageReport>;
  /** @internal In a child: the message is that of a `StageError`, which the model that called the child may be told. */
  isStageError?: boolean;
}

/** One item of a map that collects errors. */
export type ItemResult<Output = unknown> =
  { ok: true; output: Output } | { ok: false; error: Failure & { stage?: string } };

/** The code with which work ends that was left undone because nothing could use it any more. Its stage is skipped. */
export const HALTED = "restage:halted";

/** The codes of an attempt that ended while its work may have gone on. */
export const OUTCOME_UNKNOWN: readonly string[] = ["interrupted", "timeout"];

/** What a model is told of any error but a `StageError`. */
export const UNSHOWN_REASON = "it gave no reason that can be shown.";

/** One line that says what failed, where and why. */
export function describeFailure(failure: Failure & { stage?: string }, attempts = 0): string {
  const what = failure.stage === undefined ? "The run" : `Stage "${failure.stage}"`;
  return `${what} failed${attempts > 1 ? ` after ${attempts} attempts` : ""} (${failure.code}): ${failure.message}`;
}
