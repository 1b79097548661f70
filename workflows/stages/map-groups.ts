import { type Page, paginate } from "../../src/protocol/json.js";
import { PAGE_BYTES, SMALL_MAP } from "../../src/protocol/limits.js";
import { type RunOptions, WORKFLOW } from "../../src/protocol/wire.js";
import { Budget } from "../engine/budget.js";
import { TaskGate } from "../engine/task-gate.js";
import { type Brood, childFailure, type Outcome, type Parent, runChild, runItems, runJobs } from "./child-runs.js";

export interface GroupArgs {
  brood: Brood;
  page: Page<unknown>;
  concurrency: number;
  options: RunOptions;
}

/** A group's last items leave its other slots idle, so each group gets only a few of the map's slots. */
const SLOTS_PER_GROUP = 10;

/** The workflow of one group of a large map's items. */
export function runGroup({ brood, page, concurrency, options }: GroupArgs): Promise<Outcome> {
  return runItems({ gate: new TaskGate(), budget: new Budget(options, () => 0) }, brood, page, concurrency);
}

/** Runs a large map as a tree, so that no single history holds an event for every item. */
export function runInGroups(
  parent: Parent,
  brood: Brood,
  items: unknown[],
  concurrency: number,
  onGroup: (outcome: Outcome) => Promise<void>,
): Promise<Outcome> {
  const count = Math.ceil(concurrency / SLOTS_PER_GROUP);
  const lanes = Array.from({ length: count }, (_, lane) => Math.floor((concurrency + lane) / count));
  const size = Math.min(SMALL_MAP, Math.max(SLOTS_PER_GROUP, Math.ceil(items.length / count / 4)));

  return runJobs(paginate(items, 2 * PAGE_BYTES, size), lanes, brood.payloadLimit, async (page, slots) => {
    const label = `${brood.plan.id}[${page.offset}-${page.offset + page.items.length - 1}]`;
    const args: GroupArgs = { brood, page, concurrency: slots, options: parent.budget.forChild(count) };
    const outcome = await runChild<Outcome>(parent, brood, WORKFLOW.group, label, [args]).catch((error: unknown) => {
      const { usage, ...failure } = childFailure(error);
      return { results: [], usage, failure };
    });
    await onGroup(outcome);
    return outcome;
  });
}
