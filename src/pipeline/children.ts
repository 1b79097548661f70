// The pipelines that a stage runs as children: its own, or those of its sub-agents.
import { indexOfPath } from "../protocol/reuse.js";
import { toolOfLabel } from "../protocol/steps.js";
import type { Pipeline, StageDefinition } from "./definition.js";

export function childPipelines(stage: StageDefinition): Pipeline[] {
  if (stage.kind === "child") return [stage.pipeline];
  return stage.kind === "llm" ? stage.tools.flatMap(({ subAgent }) => subAgent?.pipeline ?? []) : [];
}

/** The pipeline of the child with this label, such as `review`, `each[3]` or `assist[research.1.2]`, if there can be one. */
export function pipelineOfLabel(stage: StageDefinition | undefined, label: string): Pipeline | undefined {
  if (stage?.kind === "llm") return stage.tools.find(({ name }) => name === toolOfLabel(label))?.subAgent?.pipeline;
  if (stage?.kind !== "child") return undefined;
  const isOwn = label === (stage.map || stage.loop ? `${stage.id}[${indexOfPath(label)}]` : stage.id);
  return isOwn ? stage.pipeline : undefined;
}
