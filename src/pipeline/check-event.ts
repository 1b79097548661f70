import { parseAnswer } from "../models/answer.js";
import { stageOfPath } from "../protocol/reuse.js";
import { pipelineOfLabel } from "./children.js";
import type { Pipeline } from "./definition.js";

/** Says what is wrong with an outside event for a run of this pipeline, if anything is. */
export async function checkEvent(pipeline: Pipeline, name: string, value: unknown): Promise<string | undefined> {
  const [head = "", ...rest] = name.split("/");
  const stage = pipeline.stages.get(stageOfPath(head));
  if (stage?.kind === "event" && name === stage.id) {
    const parsed = await parseAnswer(stage.schema, value);
    return parsed.ok ? undefined : parsed.error;
  }
  const child = pipelineOfLabel(stage, head);
  if (child && rest.length > 0) return checkEvent(child, rest.join("/"), value);
  const names = eventNames(pipeline);
  const advice = names.length > 0 ? `Its events are ${names.join(", ")}.` : "It has no eventStage.";
  return `"${pipeline.id}" has no event ${JSON.stringify(name)}. ${advice}`;
}

function eventNames({ stages }: Pipeline): string[] {
  return [...stages.values()].flatMap((stage) => {
    if (stage.kind === "llm") {
      return stage.tools.flatMap(({ name: tool, subAgent }) =>
        subAgent ? eventNames(subAgent.pipeline).map((name) => `${stage.id}[${tool}.ROUND.N]/${name}`) : [],
      );
    }
    if (stage.kind !== "child") return stage.kind === "event" ? stage.id : [];
    return eventNames(stage.pipeline).map((name) => `${stage.id}${stage.map || stage.loop ? "[N]" : ""}/${name}`);
  });
}
