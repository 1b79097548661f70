import { defineSignal, setHandler } from "@temporalio/workflow";
import { paginate } from "../../src/protocol/json.js";
import { PAGE_BYTES, SMALL_MAP } from "../../src/protocol/limits.js";
import { indexOfPath, stageOfPath } from "../../src/protocol/reuse.js";
import { type RunOptions, SIGNAL, WORKFLOW } from "../../src/protocol/wire.js";
import { Budget } from "../engine/budget.js";
import { onHaltSignal } from "../engine/halt.js";
import { HandedUndos, handOver } from "../engine/handed-undos.js";
import { Mail, type Recipient } from "../engine/mail.js";
import { TaskGate } from "../engine/task-gate.js";
import {
  type ChildContext,
  childFailure,
  type ItemPage,
  type Outcome,
  type Parent,
  runChild,
  runItems,
  runJobs,
} from "./child-runs.js";

export interface GroupArgs {
  /** Stored histories have the context under this name. */
  brood: ChildContext;
  page: ItemPage;
  concurrency: number;
  options: RunOptions;
}

/** A group's last items leave its other slots idle, so each group gets only a few of the map's slots. */
const SLOTS_PER_GROUP = 10;

/** The workflow of one group of a large map's items. */
export async function runGroup({ brood: context, page, concurrency, options }: GroupArgs): Promise<Outcome> {
  const gate = new TaskGate();
  const parent = { gate, budget: new Budget(options, () => 0), mail: new Mail(gate), halted: false };
  const undos = new HandedUndos();
  parent.mail.open({});
  setHandler(defineSignal<[unknown, unknown]>(SIGNAL.answer), (id, value) => void parent.mail.passAnswer(id, value));
  onHaltSignal(() => {
    parent.halted = true;
  });
  const outcome = await runItems(parent, context, page, concurrency);
  await handOver(gate, undos.list);
  return outcome;
}

/** Runs a large map as a tree, so that no single history holds an event for every item. */
export function runInGroups(
  parent: Parent,
  context: ChildContext,
  { items, keys }: ItemPage,
  onGroup: (outcome: Outcome) => Promise<void>,
): Promise<Outcome> {
  const concurrency = context.plan.map?.concurrency ?? 1;
  const count = Math.ceil(concurrency / SLOTS_PER_GROUP);
  const slotsOfRunners = Array.from({ length: count }, (_, runner) => Math.floor((concurrency + runner) / count));
  const size = Math.min(SMALL_MAP, Math.max(SLOTS_PER_GROUP, Math.ceil(items.length / count / 4)));
  const pages = paginate(items, 2 * PAGE_BYTES, size);

  return runJobs(pages, slotsOfRunners, { parent, context }, async (part, shouldHalt, slots) => {
    const end = part.offset + part.items.length;
    const label = `${context.plan.id}[${part.offset}-${end - 1}]`;
    const page = { ...part, keys: keys?.slice(part.offset, end) };
    const args: GroupArgs = { brood: context, page, concurrency: slots, options: parent.budget.forChild(count) };
    const rename: Recipient["rename"] = (path) => {
      const index = indexOfPath(path.name) ?? -1;
      const isOwn = path.item === undefined ? part.offset <= index && index < end : page.keys?.includes(path.item);
      return isOwn && stageOfPath(path.name) === context.plan.id ? path : undefined;
    };
    const group = { type: WORKFLOW.group, label, args: [args], shouldHalt, rename };
    const outcome = await runChild<Outcome>(parent, context, group).catch((error: unknown) => {
      const { usage, ...failure } = childFailure(error);
      return { results: [], usage, failure };
    });
    await onGroup(outcome);
    return outcome;
  });
}
