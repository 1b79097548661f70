import { modelName } from "../models/model.js";
import { MAX_STAGES } from "../protocol/limits.js";
import { type Edge, FORMAT, mcpPlanKey, type StagePlan, type ToolPlan } from "../protocol/plan.js";
import { checkId, checkKeys, refuse } from "./checks.js";
import type {
  Input,
  Need,
  Needs,
  Optional,
  Pipeline,
  Source,
  Stage,
  StageDefinition,
  StageTool,
} from "./definition.js";
import { type AnySkippable, checkNeeds, isNeed, type Values } from "./needs.js";

/** It is `null` when a required part was skipped. */
export type OutputOf<O> =
  O extends Source<infer Value, infer Skippable>
    ? Value | (true extends Skippable ? null : never)
    : O extends Optional<infer Value>
      ? Value | null
      : Values<O> | (AnySkippable<O[keyof O]> extends true ? null : never);

export interface PipelineOptions<Given, O> {
  /** A run stays on the version that it started with. Change it when stages are renamed, removed or retyped. */
  version: string;
  input: Input<Given>;
  /** A stage, or a record of stages. The pipeline is all the stages that this reaches. */
  output: O;
}

export function pipeline<Given, O extends Source | Optional | Needs>(
  id: string,
  options: PipelineOptions<Given, O>,
): Pipeline<Given, OutputOf<O>> {
  const where = checkId("pipeline", id);
  checkKeys(where, options, ["version", "input", "output"]);
  const { version, input } = options;
  const output: Need | Needs = options.output;
  if (typeof version !== "string" || !version) refuse(where, `"version" must be text, such as "1".`);
  if (input?.kind !== "input") refuse(where, `"input" must be made by input().`);
  if (!isNeed(output)) checkNeeds(where, "output", output);

  const stages = new Map<string, StageDefinition>();
  const plans: StagePlan[] = [];

  function reach(need: Need, user: string): Edge {
    if (need.kind === "input") {
      if (need !== input) refuse(where, `${user} needs an input() that is not this pipeline's.`);
      return {};
    }
    if (need.kind === "optional")
      return { ...reach(need.stage, user), optional: true, failsOnError: need.failsOnError };
    if (need.kind === "stage") return { stage: add(need) };
    const [stage, ...or] = need.stages.map(add);
    return { stage, or };
  }

  function add({ definition }: Stage): string {
    const known = stages.get(definition.id);
    if (known && known !== definition) refuse(where, `two different stages are named "${definition.id}".`);
    if (!known) {
      if (stages.size === MAX_STAGES) refuse(where, `it has more than ${MAX_STAGES} stages. Use a mapStage.`);
      stages.set(definition.id, definition);
      plans.push(planStage(definition, reachAll(definition.needs, `stage "${definition.id}"`)));
    }
    return definition.id;
  }

  function reachAll(needs: Needs, user: string): Record<string, Edge> {
    return Object.fromEntries(Object.entries(needs).map(([name, need]) => [name, reach(need, user)]));
  }

  const edges = isNeed(output) ? { one: reach(output, "the output") } : { record: reachAll(output, "the output") };
  if (stages.size === 0) refuse(where, `"output" must hold at least one stage.`);
  const plan = { format: FORMAT, pipeline: id, version, stages: plans, output: edges };
  return { kind: "restage:pipeline", id, version, input, stages, plan };
}

export function isPipeline(value: unknown): value is Pipeline {
  return typeof value === "object" && value !== null && "kind" in value && value.kind === "restage:pipeline";
}

function planStage(stage: StageDefinition, needs: Record<string, Edge>): StagePlan {
  const common = { id: stage.id, needs, timing: stage.policy.timing };
  switch (stage.kind) {
    case "task":
      return { ...common, kind: "task", local: stage.local ? true : undefined, hasUndo: stage.undo && true };
    case "llm": {
      const tools = [
        ...stage.tools.map((tool) => [tool.name, planTool(tool)] as const),
        ...stage.mcpServers.entries().map(([id, server]) => [mcpPlanKey(id), planTool(server)] as const),
      ];
      const models = stage.models.map(modelName);
      return { ...common, kind: "llm", models, checked: stage.check !== undefined, tools: Object.fromEntries(tools) };
    }
    case "child": {
      const { pipeline: child, map, timeoutMs } = stage;
      const loop = stage.loop && { maxRounds: stage.loop.maxRounds };
      return { ...common, kind: "child", pipeline: child.id, version: child.version, map, loop, timeoutMs };
    }
    case "approval":
    case "event":
      return { ...common, kind: stage.kind, timeoutMs: stage.timeoutMs };
    case "sleep":
      return { ...common, kind: "sleep" };
  }
}

function planTool({
  policy: { timing },
  approvalTimeoutMs,
  subAgent,
}: Pick<StageTool, "policy" | "approvalTimeoutMs" | "subAgent">): ToolPlan {
  if (!subAgent) return { timing, approvalTimeoutMs };
  const { pipeline, version, answerStage } = subAgent.pipeline.plan;
  const isChat = answerStage !== undefined || undefined;
  return { timing, approvalTimeoutMs, runs: { pipeline, version, isChat, timeoutMs: subAgent.timeoutMs } };
}
