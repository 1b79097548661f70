// Finds the earlier runs of the same work, and what a new run inherits from them.
import type { Planned } from "../../src/protocol/facts.js";
import {
  type ChildPlace,
  childLineage,
  type Lineage,
  newLineage,
  type RerunSource,
} from "../../src/protocol/identity.js";
import { FORMAT, type Plan } from "../../src/protocol/plan.js";
import { childSource, renewedStages } from "../../src/protocol/reuse.js";
import { summarise } from "../../src/protocol/state/run-state.js";
import type { RunOptions } from "../../src/protocol/wire.js";
import type { RunRef } from "../../src/temporal/history-pages.js";
import type { RunSnapshot } from "../../src/temporal/snapshot.js";
import { itemPositions } from "../reuse/item-keys.js";

/** How many runs back a finished stage is still found. */
const MAX_SOURCES = 10;

export interface Ancestry extends Pick<Planned, "parsed"> {
  lineage: Lineage;
  sources: RerunSource[];
}

export interface AncestryQuery {
  plan: Plan;
  options: RunOptions;
  /** The origin of work that has no earlier run. */
  origin: string;
  /** Whether this worker's models are simulated. */
  simulated: boolean;
  read(ref: RunRef): Promise<RunSnapshot | undefined>;
}

export async function findAncestry(query: AncestryQuery): Promise<Ancestry> {
  const { plan, options, origin, simulated, read } = query;
  const { place } = options;
  const found = place ? await sourcesOfChild(place, read) : await sourcesOfRoot(options.sources?.[0], read);
  const runs = await Promise.all(found.map(read));
  // Made-up answers never stand in for real ones, and nor does what was made from them.
  const sources = found.map((source, index) => {
    const state = runs[index]?.state;
    return !simulated && state && summarise(state).usage.simulated ? { ...source, restart: true } : source;
  });

  // The newest run that began has counted every `from` before it. Those given since then are counted here.
  const newest = runs.findIndex((run) => run?.state.plan && !run.state.error);
  const run = runs[newest];
  const own = place ? childLineage(place.lineage, place.stage, place.item) : newLineage(origin);
  const inherited = run ? (run.state.lineage ?? newLineage(run.start.origin)) : own;
  const renewed = sources.slice(0, run ? newest + 1 : undefined).flatMap(({ from }) => [...renewedStages(plan, from)]);
  return {
    lineage: { ...inherited, renewals: [...inherited.renewals, ...renewed] },
    sources,
    parsed: run?.state.parsed,
  };
}

/** A rerun names the run that it follows, and that one's history names the runs before it. */
async function sourcesOfRoot(first: RerunSource | undefined, read: AncestryQuery["read"]): Promise<RerunSource[]> {
  const sources: RerunSource[] = [];
  for (let source = first; source && sources.length < MAX_SOURCES; ) {
    sources.push(source);
    const run = await read(source);
    if (run?.state.sources) return [...sources, ...run.state.sources].slice(0, MAX_SOURCES);
    source = run?.start.options.sources?.[0];
  }
  return sources;
}

/** In each earlier run of the parent, the child that had the same input, wherever it stood in the map. */
async function sourcesOfChild(
  { stage, item, sources }: ChildPlace,
  read: AncestryQuery["read"],
): Promise<RerunSource[]> {
  const parents = await Promise.all(sources.map(read));
  const positions = parents.map((parent) => {
    const state = parent?.state.stages.get(stage);
    return state && itemPositions(state);
  });
  return sources.map((source, index) => {
    // A run whose map never got its items has no children, and its `from` counts items as the run before it did.
    const position =
      item &&
      positions
        .slice(index)
        .find((known) => known?.size)
        ?.get(item);
    const label = item ? `${stage}[${position ?? "new"}]` : stage;
    return childSource(source, stage, label, parents[index]?.state.plan?.format ?? FORMAT);
  });
}
