import type { Report } from "./facts.js";
import type { ChildPlace, ModelRef, RerunSource } from "./identity.js";
import type { Tags } from "./tags.js";

export const DEFAULT_TASK_QUEUE = "restage";

/** No pipeline or stage may have a name that starts with this. */
export const RESERVED_PREFIX = "restage:";

export const ACTIVITY = {
  plan: "restage:plan",
  describe: "restage:describe",
  /** Returns its argument: that is how the workflow writes facts of its own to history. */
  record: "restage:record",
  cancel: "restage:cancel",
  lease: "restage:lease",
} as const;

/** The type of the activity that undoes a stage. */
export function undoActivity(stage: string): string {
  return `undo ${stage}`;
}

export const WORKFLOW = {
  describe: "restage:describe",
  group: "restage:group",
  lease: "restage:lease",
  rerun: "restage:rerun",
} as const;

export const SIGNAL = {
  /** Also an update. Its arguments are the approval id and the answer. */
  answer: "restage:answer",
  /** Its arguments are the path of an `eventStage` and the value. */
  event: "restage:event",
  /** From a child that is about to close: what it has undone, and what its parent may yet have to. */
  undos: "restage:undos",
  /** For tests: moves the clock of a run's sleeps and timeouts on by so many milliseconds. */
  skipTime: "restage:skip-time",
  spent: "restage:spent",
  overBudget: "restage:over-budget",
  /** Tells a child that its parent can no longer use its result. */
  halt: "restage:halt",
} as const;

const REPORT_PREFIX = "restage: ";

/** A report's signal is named for what it says, as the Web UI's timeline shows nothing else of it. */
export function reportSignal({ step, facts }: Report): string {
  const types = [...new Set(facts.map(({ type }) => type))];
  return `${REPORT_PREFIX}${step} ${types.join(", ") || "taken over"}`;
}

export function isReportSignal(name: string): boolean {
  return name.startsWith(REPORT_PREFIX);
}

/** Anyone can send a signal of any name, so one that does not hold a report is ignored. */
export function isReport(payload: unknown): payload is Report {
  const { step, facts } = Object(payload);
  return typeof step === "string" && Array.isArray(facts) && facts.every((fact) => typeof fact?.type === "string");
}

/** The type of the failure with which the SDK reports that external storage could not be written or read. */
export const STORAGE_FAILURE_TYPE = "ExternalStorageDriverError";

/** The code of the warning with which a model round says that it waits in line for a rate limit. */
export const RATE_LIMIT_WARNING = "waiting_for_rate_limit";

export const QUERY = {
  memory: "restage:memory",
  input: "restage:input",
  /** The result that an undo takes back. With its needs it might not fit one reply. */
  resultToUndo: "restage:result-to-undo",
  /** The milliseconds until the run's next sleep or timeout ends, or `null`. */
  nextDeadline: "restage:next-deadline",
} as const;

export const MEMO = {
  waiting: "restageWaiting",
  child: "restageChild",
  simulated: "restageSimulated",
  tags: "restageTags",
} as const;

/** The workflow's optional second argument. */
export interface RunOptions {
  /** Default: the highest that the planning worker serves. */
  version?: string;
  /** Writes text to history as it arrives, in batches at least this many milliseconds apart. `true` is 100. */
  live?: boolean | number;
  /** No new model call starts once the run and its children have used this many tokens. */
  tokenBudget?: number;
  /** Whose work this is. Children inherit them, a rerun keeps them, and runs can be found by them. */
  tags?: Tags;
  /** The earlier runs of the same work, newest first. The first is enough: planning finds the others through it. */
  sources?: RerunSource[];
  /** The Temporal run id of the closed run that last had this workflow id. */
  previousRunId?: string;
  /** W3C trace context, which the run's spans continue. */
  trace?: Record<string, string>;
  /** Set on the runs that `pipelineStage` and `mapStage` start. */
  child?: { reportEveryTokens?: number };
  /** Set on those runs too, except by a parent in format 1. */
  place?: ChildPlace;
}

export interface PlanArgs {
  pipeline: string;
  /** The run's input. A description takes an outside event to check in its place. */
  input: unknown;
  options: unknown;
  /** The Temporal run id that is the origin of the run's work, unless it inherits one. */
  origin?: string;
}

export interface CancelArgs {
  pipeline: string;
  version: string;
  stage: string;
  /** A bare position comes from a run that release 0.1 left open. */
  model: ModelRef | number;
  responseId: string;
  lost?: boolean;
  tags?: Tags;
}

export interface PipelineDescription {
  id: string;
  version: string;
  /** JSON Schema of what `start` takes. */
  inputSchema: Record<string, unknown>;
  /** The folder in which the answering worker keeps large payloads. */
  payloadDir?: string;
  /** Set when that worker's models are answered by the simulator of `restage dev`. */
  simulated?: boolean;
  /** @internal What is wrong with the event that the worker was asked about. */
  eventProblem?: string;
}
