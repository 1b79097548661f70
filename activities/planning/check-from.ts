import type { Pipeline } from "../../src/pipeline/definition.js";
import { EVERY_STAGE, indexOfPath, stageOfPath } from "../../src/protocol/reuse.js";
import type { RunSnapshot } from "../../src/temporal/snapshot.js";
import { AttemptFailure } from "../execution/attempt-failure.js";
import { itemsOf } from "./ancestry.js";

/** A rerun from a stage that does not exist would reuse everything, and still renew the keys of what follows it. */
export function checkFrom(pipeline: Pipeline, from: string | undefined, earlier: (RunSnapshot | undefined)[]): void {
  if (from === undefined || from === EVERY_STAGE) return;
  checkPath(pipeline, from);
  const id = stageOfPath(from);
  const stage = pipeline.stages.get(id);
  const rounds = Math.max(0, ...earlier.map((run) => run?.state.stages.get(id)?.rounds ?? 0));
  const [count, what] =
    stage?.kind === "child" && stage.loop ? [rounds, "rounds"] : [itemsOf(earlier, id)?.size ?? 0, "items"];
  if ((indexOfPath(from) ?? -1) >= count) {
    throw new AttemptFailure(
      "unknown_stage",
      `"${from}" cannot be rerun: there were ${count} ${what}, counted from 0.`,
    );
  }
}

function checkPath({ id, stages }: Pipeline, path: string): void {
  const [head = "", ...rest] = path.split("/");
  const stage = stages.get(stageOfPath(head));
  const child = stage?.kind === "child" ? stage : undefined;
  const isKnown =
    stage?.id === head || ((child?.map ?? child?.loop) !== undefined && head === `${stage?.id}[${indexOfPath(head)}]`);
  if (isKnown && rest.length === 0) return;
  if (isKnown && child) {
    checkPath(child.pipeline, rest.join("/"));
    return;
  }
  const inChild = [...stages.values()].find((each) => each.kind === "child" && each.pipeline.stages.has(path));
  const advice = inChild ? `Name it as ${inChild.id}/${path}.` : `Its stages are ${[...stages.keys()].join(", ")}.`;
  throw new AttemptFailure("unknown_stage", `"${id}" has no stage "${path}". ${advice}`);
}
