/** The version of everything that Restage writes to a history. */
export const FORMAT = 1;

/** Where a value comes from: a stage, or without `stage` the run's input. */
export interface Edge {
  stage?: string;
  optional?: boolean;
}

export interface Backoff {
  initialInterval: number;
  backoffCoefficient: number;
  maximumInterval: number;
}

/** What Temporal is told about an activity. Times are in milliseconds. */
export interface Timing {
  startToClose: number;
  scheduleToClose: number;
  scheduleToStart?: number;
  heartbeat: number;
  backoff: Backoff;
}

interface PlannedStage {
  id: string;
  needs: Record<string, Edge>;
  timing: Timing;
  /** Tried first as a local activity. */
  local?: boolean;
}

export interface TaskPlan extends PlannedStage {
  kind: "task";
}

export interface LlmPlan extends PlannedStage {
  kind: "llm";
  models: string[];
  /** Whether a `check` may reject an answer. Format 1 does not say. */
  checked?: boolean;
  tools: Record<string, { timing: Timing; approvalTimeoutMs?: number }>;
}

/** Runs another pipeline: once, or with `map` once for each item. */
export interface ChildPlan extends PlannedStage {
  kind: "child";
  pipeline: string;
  version: string;
  map?: { concurrency: number; collect: boolean };
  /** For all the children together. */
  timeoutMs?: number;
}

export interface ApprovalPlan extends PlannedStage {
  kind: "approval";
  timeoutMs?: number;
}

export type StagePlan = TaskPlan | LlmPlan | ChildPlan | ApprovalPlan;

/** A pipeline without its code. A run records it first, so that editing the pipeline cannot break a replay. */
export interface Plan {
  format: number;
  pipeline: string;
  version: string;
  /** Every stage comes after the stages it needs. */
  stages: StagePlan[];
  output: { one: Edge } | { record: Record<string, Edge> };
  /** A model stage whose text is the output's, although another stage puts the output together, as in a chat. */
  answerStage?: string;
}

export function outputEdges({ output }: Plan): Edge[] {
  return "one" in output ? [output.one] : Object.values(output.record);
}

export function requiredStages(edges: Edge[]): string[] {
  return edges.flatMap(({ stage, optional }) => (stage === undefined || optional ? [] : [stage]));
}
