import type { PipelineEvent, Prompts } from "../events.js";
import type {
  Basis,
  CalledToolsFact,
  EndedFact,
  Planned,
  PlannedToolCall,
  RecordedConversation,
  Report,
  Sender,
  ToolResultFact,
} from "../facts.js";
import type { ModelRef } from "../identity.js";
import type { StagePlan } from "../plan.js";
import type { RunResult, StageReport } from "../result.js";
import type { SentEvent } from "../sent-events.js";
import type { Citation } from "../transcript.js";
import { sumUsage, type TokenUsage } from "../usage.js";
import type { OpenApprovals } from "./approvals.js";
import { type CallPhase, IDLE, type SavedResponse } from "./model-call.js";

export interface StepState {
  scheduled: boolean;
  /** Signals that a reset has put ahead of the step they belong to. */
  held: Report[];
  /** The newest execution heard from. */
  owner?: Sender;
  /** The runs that resets have replaced. */
  pastRuns: string[];
  failures: number;
  billed: number;
  /** Nothing is running: the last attempt has failed, or no worker has the stage, and no execution has been heard from since. */
  resting: boolean;
  /** The last that was heard of a model round is that it waits for a rate limit. */
  inLine?: boolean;
  toolCall?: PlannedToolCall;
  toolResult?: ToolResultFact;
}

/** A model stage's dealings with its models. An attempt lasts, over any number of tool rounds, until it fails. */
export interface CallState {
  phase: CallPhase;
  inAttempt: boolean;
  attemptUsage?: TokenUsage;
  /** Whether this attempt's `stage:llm-response-created` has gone out. */
  announced: boolean;
  /** What the attempt has given beside its text, and how much of that reasoning its finished rounds gave. */
  reasoning: string;
  citations: Citation[];
  reasoningOfRounds: number;
  conversation?: RecordedConversation;
  /** The rounds that ended in tool calls. */
  rounds: CalledToolsFact[];
  givenUp: ModelRef[];
  prompts: Prompts;
  promptDigest?: string;
  suffix: string;
  feedback?: string;
  /** The model that each execution asked, for an id that arrives after its request was given up. */
  asked: Map<string, ModelRef>;
  responseIds: Set<string>;
  /** The last response that was paid for and never judged. A rerun may pick it up. */
  unread?: SavedResponse;
}

export interface StageState {
  plan: StagePlan;
  report: StageReport;
  call: CallState;
  basis: Basis;
  /** The id of the stage's first question. It is `null` if an earlier run with the same run id has asked one. */
  firstApprovalId?: string | null;
  ended?: EndedFact;
  /** Whether its last attempt threw a `StageError`. */
  threwStageError?: boolean;
  items: unknown[];
  itemKeys: string[];
  /** For a loop: how many rounds have been given their input. */
  rounds: number;
  /** For a sleep: when it ends, in epoch milliseconds. */
  sleepsUntil?: number;
}

/** A response that nobody will read, and that should be cancelled. */
export interface Orphan {
  stage: string;
  model: ModelRef;
  responseId: string;
  /** Its reader has already waited in vain for the provider to find it, so the cancel does not wait again. */
  lost?: boolean;
}

export interface RunState extends Partial<Omit<Planned, "payloadLimit">> {
  pipeline: string;
  stages: Map<string, StageState>;
  /** For each stage, the stages that cannot run without it. */
  dependants: Map<string, StageState[]>;
  /** The stages with a need for which it matters why a stage was skipped. Any stage's end may decide them. */
  branching: StageState[];
  steps: Map<string, StepState>;
  waiting: OpenApprovals;
  orphans: Orphan[];
  /** What this run's own model calls have used, without its children's. */
  tokens: number;
  /** How many signals its steps have sent. */
  signals: number;
  /** The outside events that were signalled to the run, in order. */
  sentEvents: SentEvent[];
  /** The `workOf` each stage that has been undone, in this run or below it. */
  undone: Set<string>;
  /** The steps of the undos that have been scheduled, and have not been heard to end. */
  undoing: Set<string>;
  cancelling: boolean;
  closed?: "completed" | "failed";
}

type WithoutPlace<Event> = Event extends { stageId: string } ? Omit<Event, "at" | "stageId"> : never;

/** Emits an event of the stage at hand, at the time of the entry at hand. */
export type Emit = (event: WithoutPlace<PipelineEvent>) => void;

/** Where a fact is applied. */
export interface FactContext {
  run: RunState;
  stage: StageState;
  step: StepState;
  report: Report;
  emit: Emit;
}

export function newRunState(pipeline: string): RunState {
  return {
    pipeline,
    stages: new Map(),
    dependants: new Map(),
    branching: [],
    steps: new Map(),
    waiting: new Map(),
    orphans: [],
    tokens: 0,
    signals: 0,
    sentEvents: [],
    undone: new Set(),
    undoing: new Set(),
    cancelling: false,
  };
}

export function newStageState(plan: StagePlan): StageState {
  return {
    plan,
    report: { status: "pending", attempts: 0 },
    basis: {},
    items: [],
    itemKeys: [],
    rounds: 0,
    call: {
      phase: IDLE,
      inAttempt: false,
      announced: false,
      reasoning: "",
      citations: [],
      reasoningOfRounds: 0,
      rounds: [],
      givenUp: [],
      prompts: { system: "", user: "" },
      suffix: "",
      asked: new Map(),
      responseIds: new Set(),
    },
  };
}

export function stepState(run: RunState, id: string): StepState {
  const step = run.steps.get(id) ?? {
    scheduled: false,
    held: [],
    pastRuns: [],
    failures: 0,
    billed: 0,
    resting: false,
  };
  run.steps.set(id, step);
  return step;
}

/** Whether the run follows the rules of format 1, which it must if its history is to replay. */
export function isFormat1(run: RunState): boolean {
  return run.plan?.format === 1;
}

export function summarise(run: RunState): Omit<RunResult, "output"> {
  const reports = [...run.stages].map(([id, { report }]) => [id, report] as const);
  const usage = sumUsage(reports.map(([, report]) => report.usage));
  return { usage, stages: Object.fromEntries(reports), ...(usage.simulated && { simulated: true }) };
}
