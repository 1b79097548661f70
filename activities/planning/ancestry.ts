// Finds the earlier runs of the same work, and what a new run inherits from them.
import { ApplicationFailure } from "@temporalio/activity";
import type { Client } from "@temporalio/client";
import { canonicalJson } from "../../src/protocol/canonical-json.js";
import type { Planned } from "../../src/protocol/facts.js";
import {
  type ChildPlace,
  childLineage,
  type Lineage,
  newLineage,
  type RerunSource,
} from "../../src/protocol/identity.js";
import { FORMAT, type Plan } from "../../src/protocol/plan.js";
import { childSource, renewedStages, roundSource } from "../../src/protocol/reuse.js";
import { summarise } from "../../src/protocol/state/run-state.js";
import { childrenOfCall } from "../../src/protocol/state/tool-rounds.js";
import { sameTags } from "../../src/protocol/tags.js";
import type { RunOptions } from "../../src/protocol/wire.js";
import type { RunRef } from "../../src/temporal/history-pages.js";
import type { RunSnapshot } from "../../src/temporal/snapshot.js";
import type { EarlierRuns } from "../reuse/earlier-runs.js";
import { itemPositions } from "../reuse/item-keys.js";
import { refuseUnfinishedUndo, renewUndone, undoneBy } from "../reuse/undone-work.js";
import { inheritEvents } from "./inherit-events.js";

/** How many runs back a finished stage is still found. */
const MAX_SOURCES = 10;

export interface Ancestry extends Pick<Planned, "parsed" | "inheritedEvents"> {
  lineage: Lineage;
  sources: RerunSource[];
}

type ReadRun = (ref: RunRef) => Promise<RunSnapshot | undefined>;

/** The run that is being planned. */
export interface NewRun {
  self: Required<RunRef>;
  plan: Plan;
  input: unknown;
  options: RunOptions;
  /** The origin of work that has no earlier run. */
  origin: string;
  /** Whether this worker's models are simulated. */
  simulated: boolean;
}

export async function findAncestry(client: Client, newRun: NewRun, earlierRuns: EarlierRuns): Promise<Ancestry> {
  const read: ReadRun = (ref) => earlierRuns.read(client, ref);
  const { plan, options, origin, self } = newRun;
  const { place } = options;
  const named = place ? await sourcesOfChild(place, read) : await sourcesOfRoot(options.sources?.[0], read);
  const found = await withSameTags(named, options, read);
  const runs = await Promise.all(found.map(read));
  const sources = await Promise.all(found.map((source, index) => compare(source, runs[index], newRun)));

  // The newest run that began has counted every `from` before it. Those given since then are counted here.
  const newest = runs.findIndex((run) => run?.state.plan && !run.state.error);
  const run = runs[newest];
  const own = place ? childLineage(place) : newLineage(origin);
  const inherited = run ? (run.state.lineage ?? newLineage(run.start.origin)) : own;
  const renewed = sources.slice(0, run ? newest + 1 : undefined).flatMap(({ from }) => [...renewedStages(plan, from)]);
  refuseUnfinishedUndo(run, renewed);
  const undone = await undoneBy(earlierRuns, client, [...sources, ...(place?.rootSources ?? [])]);
  const lineage = renewUndone({ ...inherited, renewals: [...inherited.renewals, ...renewed] }, plan, undone);
  const events = inheritEvents(plan, sources, runs);
  // These only save money, so a server that will not list them does not stop the run.
  const beforeReset = place?.afterReset ? await runsBeforeReset(client, self, lineage, read).catch(() => []) : [];
  return {
    lineage,
    sources: [...beforeReset, ...sources],
    parsed: run?.state.parsed,
    ...(events.length > 0 && { inheritedEvents: events }),
  };
}

/** Work with other tags is someone else's, so no key, result or event comes from it or from any run before it. */
async function withSameTags(
  sources: RerunSource[],
  { tags, place }: RunOptions,
  read: ReadRun,
): Promise<RerunSource[]> {
  const runs = await Promise.all(sources.map(read));
  const foreign = runs.findIndex((run) => run && !sameTags(run.start.options.tags, tags));
  if (foreign === 0 && !place) {
    // Starting afresh would repeat the side effects of a caller who only forgot the tags.
    const message = `Run "${sources[0]?.workflowId}" has other tags, and a rerun must have the tags of its source.`;
    throw ApplicationFailure.nonRetryable(message, "invalid_input");
  }
  return foreign < 0 ? sources : sources.slice(0, foreign);
}

/** Marks a source with each way in which it differs from the new run. */
async function compare(source: RerunSource, run: RunSnapshot | undefined, newRun: NewRun): Promise<RerunSource> {
  const earlier = run?.state.plan;
  if (!earlier) return source;
  const { plan, options, input, simulated } = newRun;
  // A root's input is the same in every rerun, and so is a map item's.
  const mayDiffer = options.place !== undefined && options.place.item === undefined;
  const earlierInput = mayDiffer ? await run.start.input().catch(() => undefined) : input;
  return {
    ...source,
    otherVersion:
      source.otherVersion || earlier.pipeline !== plan.pipeline || earlier.version !== plan.version || undefined,
    otherInput: (mayDiffer && canonicalJson(earlierInput ?? null) !== canonicalJson(input ?? null)) || undefined,
    madeUp: source.madeUp || (!simulated && summarise(run.state).simulated) || undefined,
    completed: (options.place ? source.completed : run.state.closed === "completed") || undefined,
  };
}

/** A rerun names the run that it follows, and that one's history names the runs before it. */
async function sourcesOfRoot(first: RerunSource | undefined, read: ReadRun): Promise<RerunSource[]> {
  const sources: RerunSource[] = [];
  for (let older = first ? [first] : []; older[0] && sources.length < MAX_SOURCES;) {
    const { workflowId, runId, scope, from, restart } = older[0];
    sources.push({ workflowId, runId, scope, from, restart });
    const run = await read(older[0]);
    older = (run ? (run.state.sources ?? run.start.options.sources) : older.slice(1)) ?? [];
    older = older.filter(({ beforeReset }) => !beforeReset);
    // A `from` that was refused as mistyped has discarded nothing, and renewed no key.
    if (older[0] && run?.state.error?.code === "unknown_stage") older = older.with(0, { ...older[0], from: undefined });
  }
  return sources;
}

/** In each earlier run of the parent, the child that had the same input, wherever it stood in the map. */
async function sourcesOfChild(place: ChildPlace, read: ReadRun): Promise<RerunSource[]> {
  const { stage, item, round, call } = place;
  const sources = place.sources.filter(({ beforeReset }) => !beforeReset);
  const parents = await Promise.all(sources.map(read));
  if (call) {
    const inEarlierRuns = sources.flatMap((source, index) => sourcesOfCall(place, source, parents[index]));
    const inThisRun = call.earlierTries.map((workflowId) => ({ workflowId, scope: workflowId }));
    return [...inThisRun, ...inEarlierRuns].slice(0, 2 * MAX_SOURCES);
  }
  return sources.map((source, index) => {
    if (round !== undefined) return roundSource(source, stage, round);
    const position = item && itemsOf(parents.slice(index), stage)?.get(item);
    const label = item ? `${stage}[${position ?? "new"}]` : stage;
    return childSource(source, stage, label, parents[index]?.state.plan?.format ?? FORMAT);
  });
}

/** The children that an earlier run had under a sub-agent's key. One that had none still passes on its `restart`. */
function sourcesOfCall({ stage, item }: ChildPlace, source: RerunSource, run: RunSnapshot | undefined): RerunSource[] {
  const labels = run ? childrenOfCall(run.state, stage, item) : [];
  return (labels.length > 0 ? labels : [`${stage}[new]`]).map((label) => childSource(source, stage, label, FORMAT));
}

/** Where a map's items stood in the first of these runs. One whose map never got any counts them as the run before it. */
export function itemsOf(runs: (RunSnapshot | undefined)[], stage: string): Map<string, number> | undefined {
  const maps = runs.flatMap((run) => run?.state.stages.get(stage) ?? []);
  return maps.map(itemPositions).find((positions) => positions.size > 0);
}

/** A reset starts a parent's children again under the ids that they had. Their answers have been paid for. */
async function runsBeforeReset(
  client: Client,
  self: Required<RunRef>,
  lineage: Lineage,
  read: ReadRun,
): Promise<RerunSource[]> {
  const { workflowId } = self;
  const sources: RerunSource[] = [];
  for await (const { runId } of client.workflow.list({ query: `WorkflowId = ${JSON.stringify(workflowId)}` })) {
    const earlier = runId === self.runId ? undefined : await read({ workflowId, runId });
    // In a map, the id may have belonged to another item.
    if (earlier?.state.lineage?.path === lineage.path)
      sources.push({ workflowId, runId, scope: workflowId, beforeReset: true });
    if (sources.length === MAX_SOURCES) break;
  }
  return sources;
}
