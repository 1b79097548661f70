// Which earlier runs a stage may take its result from.
import { childWorkflowId, type RerunSource } from "./identity.js";
import { downstream, FORMAT, type Plan } from "./plan.js";

/** The `from` of a child that is run afresh as a whole. */
export const EVERY_STAGE = "*";

/** The stage of the run itself that a path such as `each[3]/draft` starts with. */
export function stageOfPath(path: string): string {
  return path.replace(/[[/].*$/s, "");
}

/** The 3 of a path such as `each[3]/draft`. */
export function indexOfPath(path: string): number | undefined {
  const digits = /^[^/[]+\[(0|[1-9]\d*)\]/.exec(path)?.[1];
  return digits === undefined ? undefined : Number(digits);
}

/** The stages that `from` runs afresh, under new keys. A stage that the path only leads into is not one of them. */
export function renewedStages(plan: Plan, from: string | undefined): Set<string> {
  if (from === undefined) return new Set();
  if (from === EVERY_STAGE) return new Set(plan.stages.map(({ id }) => id));
  const first = stageOfPath(from);
  // Format 1 ran the stages after such a path again only if their needs changed.
  if (first !== from && plan.format === 1) return new Set();
  const renewed = downstream(plan, first);
  if (first !== from) renewed.delete(first);
  return renewed;
}

function takeUntil<T>(list: T[], stop: (item: T, index: number) => boolean): T[] {
  const end = list.findIndex(stop);
  return end < 0 ? list : list.slice(0, end);
}

/** For each stage, the sources that did the same work. What one rerun discarded, no older run may bring back. */
export function sourcesByStage(plan: Plan, sources: RerunSource[]): (stage: string) => RerunSource[] {
  const discarded = sources.map(({ from }) => renewedStages(plan, from));
  return (stage) => takeUntil(sources, (_, index) => discarded[index]?.has(stage) ?? false);
}

/** The child `label` (`review`, or `each[3]`) that `stage` had in an earlier run, whose format is given. */
export function childSource(parent: RerunSource, stage: string, label: string, format: number): RerunSource {
  const [head, ...rest] = parent.from?.split("/") ?? [];
  const workflowId = childWorkflowId(parent.scope, label, format);
  const from = head === stage || head === label ? rest.join("/") || EVERY_STAGE : undefined;
  return {
    workflowId,
    scope: workflowId,
    from,
    restart: parent.restart,
    otherVersion: parent.otherVersion,
    madeUp: parent.madeUp,
    completed: parent.completed,
  };
}

/** Like `childSource`, for a loop. The rounds after one that `from` reaches follow from it, and are run afresh too. */
export function roundSource(parent: RerunSource, stage: string, round: number): RerunSource {
  const source = childSource(parent, stage, `${stage}[${round}]`, FORMAT);
  const { from = "" } = parent;
  const follows = stageOfPath(from) === stage && (indexOfPath(from) ?? round) < round;
  return follows ? { ...source, from: EVERY_STAGE } : source;
}

/** Format 1 takes a child's sources to be the children that stood in the same position. */
export function sourcesByPosition(sources: RerunSource[], stage: string, label: string): RerunSource[] {
  return takeUntil(sources, ({ from }) => from === label).map((source) => childSource(source, stage, label, 1));
}
