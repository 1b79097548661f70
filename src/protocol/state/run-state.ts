import type { PipelineEvent, Prompts } from "../events.js";
import type { EndedFact, Planned, PlannedToolCall, Report, Sender } from "../facts.js";
import type { Plan, StagePlan } from "../plan.js";
import type { StageReport } from "../result.js";
import type { OpenRequest } from "../steps.js";
import { sumUsage, type TokenUsage } from "../usage.js";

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
  toolCall?: PlannedToolCall;
}

/** A model stage's dealings with its models. An attempt lasts, over any number of tool rounds, until it fails. */
export interface CallState {
  inAttempt: boolean;
  attemptUsage?: TokenUsage;
  /** Whether this attempt's `stage:llm-response-created` has gone out. */
  announced: boolean;
  rounds: number;
  fallbacks: number;
  prompts: Prompts;
  promptDigest?: string;
  suffix: string;
  feedback?: string;
  open?: OpenRequest & { step: string; from?: Sender };
  /** The model that each execution asked, for an id that arrives after its request was given up. */
  asked: Map<string, number>;
  responseIds: Set<string>;
}

export interface StageState {
  plan: StagePlan;
  report: StageReport;
  call: CallState;
  ended?: EndedFact;
  items: unknown[];
}

/** A response that nobody will read, and that should be cancelled. */
export interface Orphan {
  stage: string;
  model: number;
  responseId: string;
}

export interface RunState {
  pipeline: string;
  plan?: Plan;
  parsed?: Planned["parsed"];
  stages: Map<string, StageState>;
  /** For each stage, the stages that cannot run without it. */
  dependants: Map<string, StageState[]>;
  steps: Map<string, StepState>;
  /** Open approvals, by id. */
  waiting: Map<string, { stage: string; question: unknown }>;
  orphans: Orphan[];
  /** What this run's own model calls have used, without its children's. */
  tokens: number;
  textBatches: number;
  cancelling: boolean;
}

type WithoutPlace<Event> = Event extends { stageId: string } ? Omit<Event, "at" | "stageId"> : never;

/** Emits an event of the stage at hand, at the time of the entry at hand. */
export type Emit = (event: WithoutPlace<PipelineEvent>) => void;

/** Where a fact is applied. */
export interface Scene {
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
    steps: new Map(),
    waiting: new Map(),
    orphans: [],
    tokens: 0,
    textBatches: 0,
    cancelling: false,
  };
}

export function newStageState(plan: StagePlan): StageState {
  return {
    plan,
    report: { status: "pending", attempts: 0 },
    items: [],
    call: {
      inAttempt: false,
      announced: false,
      rounds: 0,
      fallbacks: 0,
      prompts: { system: "", user: "" },
      suffix: "",
      asked: new Map(),
      responseIds: new Set(),
    },
  };
}

export function stepState(run: RunState, id: string): StepState {
  const step = run.steps.get(id) ?? { scheduled: false, held: [], pastRuns: [], failures: 0, billed: 0 };
  run.steps.set(id, step);
  return step;
}

export function summarise(run: RunState): { usage: TokenUsage; stages: Record<string, StageReport> } {
  const reports = [...run.stages].map(([id, { report }]) => [id, report] as const);
  return { usage: sumUsage(reports.map(([, { usage }]) => usage)), stages: Object.fromEntries(reports) };
}
