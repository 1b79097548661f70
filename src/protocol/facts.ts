import type { Prompts, StageStatus } from "./events.js";
import type { Page } from "./json.js";
import type { Plan } from "./plan.js";
import type { Failure } from "./result.js";
import type { ToolCall } from "./transcript.js";
import type { TokenUsage } from "./usage.js";

export interface PlannedToolCall extends ToolCall {
  /** Why the call cannot be run. It goes back to the model in place of a result. */
  error?: string;
  needsApproval?: boolean;
}

/** An attempt that failed. `resume` keeps the response, which is still running; `stop` ends the step. */
export interface FailedFact extends Failure {
  type: "failed";
  next: "retry" | "fallback" | "resume" | "stop";
  /** Whether it counts toward `maxAttempts`. */
  billed?: boolean;
  usage?: TokenUsage;
  /** The response may still be generating, and nobody will read it. */
  abandoned?: boolean;
  /** A failed need that the stage's code blames. */
  stage?: string;
}

export interface EndedFact {
  type: "ended";
  status: StageStatus;
  /** Absent when the workflow puts the value together from child runs. */
  value?: unknown;
  /** A hash of the stage's needs: a rerun reuses `value` only for the same ones. */
  digest?: string;
  error?: Failure & { stage?: string };
  /** What child runs used. */
  usage?: TokenUsage;
  reused?: { responseId?: string; model?: string };
}

export type ModelFact =
  | {
      type: "requested";
      /** The position in the stage's list of models. */
      model: number;
      /** A hash of the whole request, but for the suffix. */
      digest: string;
      promptDigest: string;
      /** Left out while they are the ones already recorded. */
      prompts?: Prompts;
      suffix?: string;
    }
  /** The id by which another execution can attach to the response. */
  | { type: "saved"; responseId: string }
  /** The id as watchers are told it. */
  | { type: "created"; responseId: string }
  | { type: "resumed" }
  /** `offset` counts UTF-16 units from the start of the response's text. */
  | { type: "text"; offset: number; chunks: string[] }
  | { type: "called-tools"; text: string; calls: PlannedToolCall[]; providerState?: unknown; usage: TokenUsage }
  /** `output` is left out when it equals the value that the stage ends with. */
  | { type: "answered"; output?: unknown; usage: TokenUsage; responseId?: string; validationError?: string };

/** Something that happened in a step. Facts are all that a run's state and events are made from. */
export type Fact =
  | ModelFact
  | FailedFact
  | EndedFact
  | { type: "tool-result"; callId: string; tool: string; result: string; isError: boolean }
  | ({ type: "items" } & Page<unknown>)
  | { type: "progress"; done: number; failed: number; total: number }
  | { type: "asked"; approvalId: string; question: unknown }
  | { type: "judged"; approvalId: string; outcome: "accepted" | "invalid" | "timeout"; message?: string }
  | { type: "warning"; code: string; message: string };

/** One execution of an activity. `attempt` is Temporal's, and starts again at 1 in the run that a reset makes. */
export interface Sender {
  runId: string;
  attempt: number;
  /** Numbers the execution's signals, so that one sent twice counts once. */
  sequence: number;
}

/** The payload of every signal from an activity, and the result of every step. */
export interface Report {
  /** The activity id: see `steps.ts`. */
  step: string;
  facts: Fact[];
  /** Set on signals, which may come from an execution that has been replaced. One with no facts is a take-over. */
  from?: Sender;
  /** Set by a local activity that leaves the step to an ordinary one. */
  escalate?: { delayMs: number };
}

export interface Planned {
  plan: Plan;
  /** The input, where parsing changed it, and a hash of the version and the input that it came from. */
  parsed?: { input: unknown; digest: string };
  /** The largest value that the worker's data converter can carry. */
  payloadLimit: number;
  /** Why the run cannot begin. */
  error?: Failure;
}

/** What the workflow sees as it runs, and a client reads from history. Both feed these to `applyEntry`. */
export type Entry =
  | ({ type: "planned" } & Pick<Planned, "plan" | "parsed">)
  | { type: "scheduled"; step: string }
  | { type: "report"; report: Report }
  | { type: "cancelling" }
  | { type: "closed"; completed: boolean };
