import { parseAnswer } from "../models/answer.js";
import { indexOfPath, stageOfPath } from "../protocol/reuse.js";
import type { Pipeline } from "./definition.js";

/** Says what is wrong with an outside event for a run of this pipeline, if anything is. */
export async function checkEvent(pipeline: Pipeline, name: string, value: unknown): Promise<string | undefined> {
  const [head = "", ...rest] = name.split("/");
  const stage = pipeline.stages.get(stageOfPath(head));
  if (stage?.kind === "event" && name === stage.id) {
    const parsed = await parseAnswer(stage.schema, value);
    return parsed.ok ? undefined : parsed.error;
  }
  if (stage?.kind === "child" && rest.length > 0) {
    const label = stage.map || stage.loop ? `${stage.id}[${indexOfPath(head)}]` : stage.id;
    if (head === label) return checkEvent(stage.pipeline, rest.join("/"), value);
  }
  const names = eventNames(pipeline);
  const advice = names.length > 0 ? `Its events are ${names.join(", ")}.` : "It has no eventStage.";
  return `"${pipeline.id}" has no event ${JSON.stringify(name)}. ${advice}`;
}

function eventNames({ stages }: Pipeline): string[] {
  return [...stages.values()].flatMap((stage) => {
    if (stage.kind !== "child") return stage.kind === "event" ? stage.id : [];
    return eventNames(stage.pipeline).map((name) => `${stage.id}${stage.map || stage.loop ? "[N]" : ""}/${name}`);
  });
}
