import type { RerunSource } from "../../src/protocol/identity.js";
import type { Plan } from "../../src/protocol/plan.js";
import { indexOfPath, renewedStages, stageOfPath } from "../../src/protocol/reuse.js";
import { eventsKeptBy, type SentEvent } from "../../src/protocol/sent-events.js";
import type { RunState } from "../../src/protocol/state/run-state.js";
import { childCalls } from "../../src/protocol/state/tool-rounds.js";
import type { RunSnapshot } from "../../src/temporal/snapshot.js";

/**
 * The outside events that a new run takes over, as nobody will send them again. `runs` are those of `sources`. The
 * newest that began has inherited from all before it. What `from` runs afresh waits for an event of its own.
 */
export function inheritEvents(plan: Plan, sources: RerunSource[], runs: (RunSnapshot | undefined)[]): SentEvent[] {
  const newest = runs.findIndex((run) => run?.state.plan && !run.state.error);
  const discarded = new Set<string>();
  return sources.slice(0, newest < 0 ? undefined : newest + 1).flatMap(({ from }, index) => {
    for (const stage of renewedStages(plan, from)) discarded.add(stage);
    const state = runs[index]?.state;
    return (state ? eventsKeptBy(state) : [])
      .filter(({ name }) => !discarded.has(stageOfPath(name)))
      .map((event) => ({ ...event, inherited: true, item: event.item ?? (state && keyOfChild(state, event.name)) }));
  });
}

/** The key of the map item or the sub-agent that a path led to. */
function keyOfChild(run: RunState, path: string): string | undefined {
  const stage = stageOfPath(path);
  const subAgent = childCalls(run, stage).find(({ label }) => path.startsWith(`${label}/`));
  return subAgent?.call.key ?? run.stages.get(stage)?.itemKeys[indexOfPath(path) ?? -1];
}
