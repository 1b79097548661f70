/** The version of everything that Restage writes to a history. A run and its children keep the one they began with. */
export const FORMAT = 2;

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

/** A stage and every stage that needs it, directly or not. */
export function downstream({ stages }: Plan, first: string): Set<string> {
  const reached = new Set([first]);
  for (const { id, needs } of stages) {
    if (Object.values(needs).some(({ stage }) => stage !== undefined && reached.has(stage))) reached.add(id);
  }
  return reached;
}

/** The part of a stage's plan that its code relies on. A deploy may change anything else under an open run. */
export interface StageShape {
  kind: StagePlan["kind"];
  needs: Record<string, Edge>;
  /** For a child stage: what it runs. */
  runs?: string;
}

export function shapeOf(stage: StagePlan): StageShape {
  const { kind, needs } = stage;
  if (stage.kind !== "child") return { kind, needs };
  const how = stage.map ? ` for each item${stage.map.collect ? ", collecting errors" : ""}` : "";
  return { kind, needs, runs: `pipeline "${stage.pipeline}"${how}` };
}

/** Says why code that was written for the shape `now` cannot run on what a plan with the shape `planned` gives it. */
export function shapeConflict(planned: StageShape, now: StageShape): string | undefined {
  if (planned.kind !== now.kind) return `is now another kind of stage (${now.kind}, and it was ${planned.kind})`;
  if (planned.runs !== now.runs) return `now runs ${now.runs}, and it ran ${planned.runs}`;
  for (const [name, edge] of Object.entries(now.needs)) {
    const given = Object.hasOwn(planned.needs, name) ? planned.needs[name] : undefined;
    if (given && given.stage !== edge.stage) return `now takes its need "${name}" from somewhere else`;
    if (!edge.optional && (!given || given.optional)) return `now requires "${name}", which the run's plan does not`;
  }
  return undefined;
}

export function requiredStages(edges: Edge[]): string[] {
  return edges.flatMap(({ stage, optional }) => (stage === undefined || optional ? [] : [stage]));
}
