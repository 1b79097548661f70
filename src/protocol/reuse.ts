import type { Plan } from "./plan.js";

/** An earlier run that a rerun takes finished stages from. */
export interface RerunSource {
  workflowId: string;
  runId?: string;
  /** Its `childScope`. */
  scope: string;
  /** The stage that was to be run afresh, with all that follows it. It may lie in a child: `each[3]/draft`. */
  from?: string;
}

function downstream(plan: Plan, from: string | undefined): Set<string> {
  const reached = new Set(from === undefined ? [] : [from]);
  for (const { id, needs } of plan.stages) {
    if (Object.values(needs).some(({ stage }) => stage !== undefined && reached.has(stage))) reached.add(id);
  }
  return reached;
}

function takeUntil<T>(list: T[], stop: (item: T, index: number) => boolean): T[] {
  const end = list.findIndex(stop);
  return end < 0 ? list : list.slice(0, end);
}

/** For each stage, the sources it may be taken from. What one rerun discarded, no older run may bring back. */
export function sourcesByStage(plan: Plan, sources: RerunSource[]): (stage: string) => RerunSource[] {
  const discarded = sources.map(({ from }) => downstream(plan, from));
  return (stage) => takeUntil(sources, (_, index) => discarded[index]?.has(stage) ?? false);
}

/** The sources of the child run `label` (`review`, or `each[3]`) of `stage`, given that stage's own. */
export function childSources(sources: RerunSource[], stage: string, label: string): RerunSource[] {
  return takeUntil(sources, ({ from }) => from === label).map(({ scope, from }) => {
    const [head, ...rest] = from?.split("/") ?? [];
    const workflowId = `${scope}/${label}`;
    return { workflowId, scope: workflowId, from: head === stage || head === label ? rest.join("/") : undefined };
  });
}

/** The stage of the run itself that a path such as `each[3]/draft` starts with. */
export function stageOfPath(path: string): string {
  return path.replace(/[[/].*$/s, "");
}
