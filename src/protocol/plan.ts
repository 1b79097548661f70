/** The version of everything that Restage writes to a history. A run and its children keep the one they began with. */
export const FORMAT = 2;

/** Where a value comes from: a stage, or without `stage` the run's input. */
export interface Edge {
  stage?: string;
  /** For `oneOf`: the other stages, in order. */
  or?: string[];
  optional?: boolean;
  /** With `optional`: the value may be left out by a `when`, but not by a failure. */
  failsOnError?: boolean;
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
  hasUndo?: boolean;
  /** A result that is the same in every run. The stage ends with it as the run is planned, and takes no activity. */
  constant?: unknown;
}

export interface LlmPlan extends PlannedStage {
  kind: "llm";
  models: string[];
  /** Whether a `check` may reject an answer. Format 1 does not say. */
  checked?: boolean;
  /** By name. All the tools of an MCP server share one entry, under `mcpPlanKey`. */
  tools: Record<string, ToolPlan>;
}

export interface ToolPlan {
  timing: Timing;
  approvalTimeoutMs?: number;
  /** Set when each call is a child run, and not an activity. */
  runs?: SubAgentPlan;
}

/** No tool's name has a colon. */
export function mcpPlanKey(server: string): string {
  return `mcp:${server}`;
}

export interface SubAgentPlan {
  pipeline: string;
  version: string;
  /** The model is given only the output's `content`. */
  isChat?: boolean;
  timeoutMs?: number;
}

/** Runs another pipeline: once, with `map` once for each item, or with `loop` once for each round. */
export interface ChildPlan extends PlannedStage {
  kind: "child";
  pipeline: string;
  version: string;
  map?: { concurrency: number; collect: boolean };
  loop?: { maxRounds: number };
  /** For all the children together. */
  timeoutMs?: number;
}

export interface ApprovalPlan extends PlannedStage {
  kind: "approval";
  timeoutMs?: number;
}

export interface EventPlan extends PlannedStage {
  kind: "event";
  timeoutMs?: number;
}

export interface SleepPlan extends PlannedStage {
  kind: "sleep";
}

export type StagePlan = TaskPlan | LlmPlan | ChildPlan | ApprovalPlan | EventPlan | SleepPlan;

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

/** The stages that an edge waits for. The run's input has none. */
export function stagesOf({ stage, or = [] }: Edge): string[] {
  return stage === undefined ? [] : [stage, ...or];
}

/** A stage and every stage that needs it, directly or not. */
export function downstream({ stages }: Plan, first: string): Set<string> {
  const reached = new Set([first]);
  for (const { id, needs } of stages) {
    if (
      Object.values(needs)
        .flatMap(stagesOf)
        .some((stage) => reached.has(stage))
    )
      reached.add(id);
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
  if (stage.loop) return { kind, needs, runs: `pipeline "${stage.pipeline}" in a loop` };
  const how = stage.map ? ` for each item${stage.map.collect ? ", collecting errors" : ""}` : "";
  return { kind, needs, runs: `pipeline "${stage.pipeline}"${how}` };
}

/** Says why code that was written for the shape `now` cannot run on what a plan with the shape `planned` gives it. */
export function shapeConflict(planned: StageShape, now: StageShape): string | undefined {
  if (planned.kind !== now.kind) return `is now another kind of stage (${now.kind}, and it was ${planned.kind})`;
  if (planned.runs !== now.runs) return `now runs ${now.runs}, and it ran ${planned.runs}`;
  for (const [name, edge] of Object.entries(now.needs)) {
    const given = Object.hasOwn(planned.needs, name) ? planned.needs[name] : undefined;
    if (given && `${stagesOf(given)}` !== `${stagesOf(edge)}`)
      return `now takes its need "${name}" from somewhere else`;
    if (!edge.optional && (!given || given.optional)) return `now requires "${name}", which the run's plan does not`;
  }
  return undefined;
}
