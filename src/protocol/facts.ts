import type { ChunksFact } from "./chunks.js";
import type { ApprovalOutcome, Prompts, StageStatus } from "./events.js";
import type { Lineage, ModelRef, RerunSource } from "./identity.js";
import type { Page } from "./json.js";
import type { Plan } from "./plan.js";
import type { Failure, ReasoningAndCitations } from "./result.js";
import type { SentEvent } from "./sent-events.js";
import type { Tags } from "./tags.js";
import type { Attachment, Message, ToolCall } from "./transcript.js";
import type { SettledUndo, Undo } from "./undo.js";
import type { TokenUsage } from "./usage.js";

export interface ToolOutcome {
  result: string;
  attachments?: Attachment[];
  isError: boolean;
}

/** A tool of an MCP server: the server's id in its stage, and its own name for the tool. */
export interface McpAddress {
  server: string;
  tool: string;
}

export interface PlannedToolCall extends ToolCall {
  /** The call's idempotency key. Format 1 has none here, and makes one from the call's position. */
  key?: string;
  /** Why the call cannot be run. It goes back to the model in place of a result. */
  error?: string;
  needsApproval?: boolean;
  /** With `needsApproval`. Format 1 makes the id from the call's position. */
  asking?: Asking;
  mcp?: McpAddress;
  /** Set when the call is a child run. */
  child?: { input: unknown };
  /** What the call gave in an earlier run. It is not run again. */
  earlier?: ToolOutcome;
}

/** One asking of a question. */
export interface Asking {
  approvalId: string;
  /** An earlier run with the same run id has asked at this stage, so the stage's bare name cannot mean this one. */
  askedBefore?: boolean;
}

/** Hashes of a model stage's first request as it was rendered, before any retry suffix. */
export interface Opening {
  /** The name of the stage's first choice of model, whichever model answered in the end. */
  firstChoice: string;
  /** Of that name and the conversation. */
  digest: string;
  /** Of the schema, the settings, and the tools with the needs that they are given. Format 1 has none. */
  settings?: string;
}

/** The tools that were chosen for one loop. */
export interface ToolOffer {
  /** The names of the stage's own tools. */
  tools: string[];
  /** A hash of each hosted tool. */
  hosted: string[];
  mcp?: OfferedMcpTool[];
}

export interface OfferedMcpTool extends McpAddress {
  /** What the model calls it. */
  name: string;
  description: string;
  inputSchema: Record<string, unknown>;
}

/** What a tool loop began with. A part too large for history is stood for by its hash, and rendered again. */
export interface RecordedConversation {
  /** Absent if every run of the stage has the same tools. */
  offer?: ToolOffer;
  system?: string | { digest: string };
  /** Absent when they depend on nothing but the stage's needs. */
  messages?: (Message | { digest: string })[];
}

/** What a result was made from, besides the stage's needs. A rerun reuses the result only if these still hold. */
export interface Basis {
  /** For a stage of code: a hash of its function's source. */
  source?: string;
  opening?: Opening;
  /** For a stage of code: how each optional need failed, which the code can read in its context. */
  failedNeeds?: string;
  question?: unknown;
  /** The answer of a model or a person, if the schema changed it. */
  raw?: unknown;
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
  /** The response is whole, and it was the stage's own code that failed on it. A rerun may read it again. */
  unjudged?: boolean;
  /** The message is that of a `StageError`, which a model may be told. */
  isStageError?: boolean;
  /** A rate limit refused the request, and the call waits in line again. It does not count toward `retry`. */
  backInLine?: boolean;
  /** With `fallback`: the model that is given up. */
  model?: ModelRef;
}

export interface EndedFact {
  type: "ended";
  status: StageStatus;
  /** Absent when the workflow puts the value together from child runs. */
  value?: unknown;
  /** Hash of the stage's needs. */
  digest?: string;
  /** The parts of the basis that no earlier fact of the stage has given. */
  basis?: Basis;
  error?: Failure & { stage?: string };
  /** What child runs used. */
  usage?: TokenUsage;
  reused?: { responseId?: string; model?: string } & ReasoningAndCitations;
  /** With `skipped`: the stage had begun, and was stopped because nothing could use its result. */
  halted?: boolean;
  /** The stage has an `undo`, and its result does not come from a run that completed. */
  undoable?: boolean;
}

export interface RequestedFact {
  type: "requested";
  /** The position in the stage's list of models. */
  model: number;
  /** Absent in format 1. */
  madeBy?: ModelRef;
  /** A hash of the model's name and the messages, without the retry suffix. */
  digest: string;
  /** In the first round. */
  opening?: Opening;
  promptDigest: string;
  /** Left out while they are the ones already recorded. */
  prompts?: Prompts;
  suffix?: string;
  /** Set when the stage has a `check`, which a deploy may have added since the run was planned. */
  checked?: boolean;
  /** An earlier run sent this request and paid for it, so its failure uses up no attempt. */
  inherited?: boolean;
}

export interface CalledToolsFact {
  type: "called-tools";
  text: string;
  calls: PlannedToolCall[];
  providerState?: unknown;
  usage: TokenUsage;
  /** Set when the round is taken from an earlier run, with the name of the model that it asked. */
  reusedFrom?: string;
}

export type ModelFact =
  | { type: "conversation"; conversation: RecordedConversation; opening: Opening }
  | RequestedFact
  /** The execution that sent the request has been replaced, but is alive and still expects the id. */
  | { type: "awaiting-id" }
  /** The id by which another execution can attach to the response. */
  | { type: "saved"; responseId: string }
  /** The id as watchers are told it. */
  | { type: "created"; responseId: string }
  /** With `responseId`, it counts only if that is the open response. */
  | { type: "resumed"; responseId?: string }
  | ChunksFact
  | CalledToolsFact
  /** `output` is left out when it equals the value that the stage ends with. */
  | { type: "answered"; output?: unknown; usage: TokenUsage; responseId?: string; validationError?: string };

/**
 * The facts of a request that an earlier execution announced in its heartbeat, and may have sent. Its successor passes
 * them on, and they count as that execution's own unless it has signalled them itself.
 */
export interface IntentFact {
  type: "intent";
  /** That execution's Temporal attempt. */
  attempt: number;
  facts: ModelFact[];
}

export interface ToolResultFact extends ToolOutcome {
  type: "tool-result";
  callId: string;
  tool: string;
  /** The tool returned after its signal had fired, so a rerun does not rely on the result. */
  afterAbort?: boolean;
}

/** Something that happened in a step. Facts are all that a run's state and events are made from. */
export type Fact =
  | ModelFact
  | IntentFact
  | FailedFact
  | EndedFact
  | ToolResultFact
  /** `keys` has each map item's hash and which copy it is. Format 1 has none. */
  | ({ type: "items"; keys?: string[] } & Page<unknown>)
  /** What the child run of a tool call has used. */
  | { type: "child-usage"; usage: TokenUsage }
  | { type: "progress"; done: number; failed: number; total: number }
  | ({ type: "asked"; question: unknown } & Asking)
  | { type: "judged"; approvalId: string; outcome: ApprovalOutcome; message?: string }
  | { type: "awaited" }
  /** With `forMs` the workflow counts by its own clock, and `until` is only what a worker's made of it. */
  | { type: "sleeping"; until: number; forMs?: number; digest: string }
  | ({ type: "undo" } & SettledUndo)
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

/** The result of a run's first activity. */
export interface Planned {
  plan: Plan;
  /** The input, where parsing changed it, and a hash of the version and the input that it came from. */
  parsed?: { input: unknown; digest: string };
  /** Absent in format 1, whose lineage is the run's own id and whose sources are in its options. */
  lineage?: Lineage;
  sources?: RerunSource[];
  /** The outside events that earlier runs of the same work received. */
  inheritedEvents?: SentEvent[];
  /** Absent if the run has none. */
  tags?: Tags;
  /** Whether the server has the search attribute for `tags`. */
  searchable?: boolean;
  /** The largest value that the worker's data converter can carry. */
  payloadLimit: number;
  /** Why the run cannot begin. */
  error?: Failure;
}

/** What the workflow sees as it runs, and a client reads from history. Both feed these to `applyEntry`. */
export type Entry =
  | ({ type: "planned" } & Omit<Planned, "payloadLimit">)
  | { type: "scheduled"; step: string }
  | { type: "report"; report: Report }
  | { type: "event"; event: SentEvent }
  | { type: "handed-over"; undos: Undo[] }
  | { type: "cancelling" }
  | { type: "closed"; completed: boolean };
