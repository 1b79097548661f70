import type { Citation } from "./transcript.js";
import type { TokenUsage } from "./usage.js";

export type StageStatus = "completed" | "failed" | "skipped";

/** `denied` is a no to a tool call. Any answer that fits an `approvalStage`'s schema is `accepted`. */
export type ApprovalOutcome = "accepted" | "denied" | "invalid" | "timeout";

export type UndoOutcome = "undone" | "failed";

export interface Prompts {
  system: string;
  user: string;
}

/** `at` is epoch milliseconds. A child pipeline's stages are prefixed: `review/draft`, or `each[3]/draft` in a map. */
type StageEvent<Kind extends string, Fields = unknown> = { kind: Kind; at: number; stageId: string } & Fields;

/** What a run reports. Later releases may add kinds, so ignore the ones you do not know. */
export type PipelineEvent =
  | { kind: "pipeline:start"; at: number; pipelineId: string; pipelineVersion: string }
  | { kind: "pipeline:end"; at: number; status: "completed" | "failed"; output: "present" | "null" }
  | StageEvent<"stage:start">
  | StageEvent<"stage:end", { status: StageStatus; tokenUsage?: TokenUsage }>
  /** `attempt` is the one that just failed; `reason` is a stable code. */
  | StageEvent<"stage:retry", { attempt: number; reason: string }>
  | StageEvent<"stage:llm-request", { attempt: number; prompts: Prompts }>
  | StageEvent<"stage:llm-response-created", { attempt: number; responseId: string }>
  /** A new attempt starts its text again, so collect text per attempt. */
  | StageEvent<"stage:llm-text-delta", { attempt: number; delta: string }>
  /** A chunk of the reasoning that the provider shows. It can quote the prompts and the results of tools. */
  | StageEvent<"stage:llm-reasoning-delta", { attempt: number; delta: string }>
  /** A source that the model cites. Each comes once in an attempt. */
  | StageEvent<"stage:llm-citation", { attempt: number; citation: Citation }>
  | StageEvent<
      "stage:llm-call",
      {
        attempt: number;
        prompts: Prompts;
        /** The answer as the model gave it, before the schema parsed it. */
        output: unknown;
        tokenUsage: TokenUsage;
        rawResponseId?: string;
        /** Set exactly when the schema or `check` rejected the answer. */
        validationError?: string;
      }
    >
  /** Another execution attached to a response that was already paid for. */
  | StageEvent<"stage:llm-resumed", { attempt: number; responseId: string }>
  /** The stage gave up on one model of its list and asks the next. */
  | StageEvent<"stage:llm-fallback", { attempt: number; model: string }>
  /** For a `pipelineTool`, `child` is the path of the call's run, such as `assist[research.1.2]`. */
  | StageEvent<"stage:tool-call", { round: number; callId: string; tool: string; arguments: string; child?: string }>
  | StageEvent<"stage:tool-retry", { callId: string; tool: string; attempt: number; reason: string }>
  | StageEvent<"stage:tool-result", { callId: string; tool: string; result: string; isError: boolean; child?: string }>
  /** A person is asked. Pass `approvalId` to `run.answer`. */
  | StageEvent<"stage:approval-requested", { approvalId: string; question: unknown }>
  /** After `invalid` the approval is still open. */
  | StageEvent<"stage:approval-answered", { approvalId: string; outcome: ApprovalOutcome; message?: string }>
  /** An `eventStage` has begun. Pass `stageId` to `run.send`, unless the event has come already. */
  | StageEvent<"stage:event-awaited">
  /** After `invalid` the stage goes on waiting. */
  | StageEvent<"stage:event-judged", { outcome: ApprovalOutcome; message?: string }>
  /** A `sleepStage` sleeps until this time, in epoch milliseconds. */
  | StageEvent<"stage:sleep", { until: number }>
  /** A stage's `undo` has ended, which is after its `stage:end`. With `failed`, `code` and `message` say why. */
  | StageEvent<"stage:undo", { outcome: UndoOutcome; code?: string; message?: string }>
  /** How far a map has come, or a loop, whose `total` is its `maxRounds`. `done` includes `failed`. */
  | StageEvent<"stage:progress", { done: number; failed: number; total: number }>
  /** A rerun took the stage's result from an earlier run. */
  | StageEvent<"stage:reused">
  /** The stage goes on, but something is amiss: `failed_open`, `waiting_for_worker`, `outcome_unknown`, or its own code. */
  | StageEvent<"stage:warning", { code: string; message: string }>
  /** Comes just before the `stage:end` of a failed stage, and says why. */
  | StageEvent<"stage:error", { code: string; message: string }>;
