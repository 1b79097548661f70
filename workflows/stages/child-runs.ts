import { ApplicationFailure, sleep, startChild, TerminatedFailure } from "@temporalio/workflow";
import { type ChildPlace, childWorkflowId, type RerunSource } from "../../src/protocol/identity.js";
import { jsonBytes, type Page } from "../../src/protocol/json.js";
import { tooLargeMessage, workflowTaskTimeoutMs } from "../../src/protocol/limits.js";
import { type ChildPlan, FORMAT, type StagePlan } from "../../src/protocol/plan.js";
import { type Failure, HALTED, type ItemResult, type RunFailure, type RunResult } from "../../src/protocol/result.js";
import { sourcesByPosition, stageOfPath } from "../../src/protocol/reuse.js";
import { NO_USAGE, sumUsage, type TokenUsage, totalTokens, UNKNOWN_USAGE } from "../../src/protocol/usage.js";
import { MEMO, type RunOptions } from "../../src/protocol/wire.js";
import type { Budget } from "../engine/budget.js";
import { StepFailure, toStepFailure, unwrap } from "../engine/failures.js";
import { HALT_FAILURE, haltChildWhen } from "../engine/halt.js";
import type { Mail, Recipient } from "../engine/mail.js";
import { fullHistory } from "../engine/step.js";
import type { TaskGate } from "../engine/task-gate.js";

/** The workflow that starts the children: the run itself, or a group of a large map. */
export interface Parent {
  gate: TaskGate;
  budget: Budget;
  mail: Mail;
  readonly halted: boolean;
}

/** What all the children of one stage share. */
export interface ChildContext<Plan extends StagePlan = ChildPlan> extends Pick<RunOptions, "live" | "trace" | "tags"> {
  plan: Plan;
  scope: string;
  sources: RerunSource[];
  payloadLimit: number;
  /** Of the run that has the stage. Absent in format 1. */
  owner?: Pick<ChildPlace, "lineage" | "address" | "afterReset" | "madeUp" | "rootSources">;
}

/** Consecutive items, with the key of each if they are a map's. */
export interface ItemPage extends Page<unknown> {
  keys?: string[];
}

/** How some consecutive items went. With `failure` the stage fails, and `results` means nothing. */
export interface Outcome {
  results: ItemResult[];
  usage: TokenUsage;
  failure?: Failure & { stage?: string };
}

/** Even a map that collects errors stops for these. */
const FATAL = new Set(["cancelled", HALTED, "budget_exceeded", "unknown_pipeline", "unknown_stage"]);

/**
 * Runs jobs on `runners`, each of which takes the next job when it is free. After a failure none is started, and
 * `shouldHalt` tells the ones that are under way.
 */
export async function runJobs<Job, Runner>(
  jobs: Job[],
  runners: Runner[],
  { parent, context }: { parent: Parent; context: ChildContext },
  work: (job: Job, shouldHalt: () => boolean, runner: Runner) => Promise<Outcome>,
): Promise<Outcome> {
  const { payloadLimit, owner } = context;
  const outcomes: Outcome[] = [];
  const queue = jobs.entries();
  let failure: Outcome["failure"];
  let bytes = 0;
  const shouldHalt = (): boolean => owner !== undefined && (parent.halted || failure !== undefined);
  await Promise.all(
    runners.map(async (runner) => {
      for (const [index, job] of queue) {
        if (parent.halted) failure ??= HALT_FAILURE;
        if (owner) failure ??= fullHistory(0);
        if (failure) return;
        const outcome = await work(job, shouldHalt, runner);
        outcomes[index] = outcome;
        bytes += jsonBytes(outcome.results);
        failure ??= outcome.failure;
        if (bytes <= payloadLimit) continue;
        failure ??= { code: "payload_too_large", message: tooLargeMessage("its output so far", bytes, payloadLimit) };
      }
    }),
  );
  const results = failure ? [] : outcomes.flatMap((outcome) => outcome.results);
  return { results, usage: sumUsage(outcomes.map(({ usage }) => usage)), failure };
}

/** Runs the stage's pipeline once for each item of a page. */
export function runItems(parent: Parent, context: ChildContext, page: ItemPage, concurrency: number): Promise<Outcome> {
  const { plan, live, trace, tags } = context;
  const width = Math.min(concurrency, page.items.length);
  const jobs = page.items.map((item, at) => {
    const index = page.offset + at;
    const label = plan.map || plan.loop ? `${plan.id}[${index}]` : plan.id;
    return { item, label, key: page.keys?.[at], round: plan.loop && index };
  });

  return runJobs(
    jobs,
    Array(width).fill(null),
    { parent, context },
    async ({ item, label, key, round }, shouldHalt) => {
      const origins = originsOf(context, label, { item: key, round });
      const rename = renameFor(plan.id, label, key);
      const options: RunOptions = {
        version: plan.version,
        live,
        trace,
        tags,
        ...origins,
        ...parent.budget.forChild(width),
      };
      try {
        const child = { type: plan.pipeline, label, args: [item, options], shouldHalt, rename };
        const { output, usage } = await runChild<RunResult>(parent, context, child);
        return { results: [{ ok: true, output }], usage };
      } catch (thrown) {
        const { usage, ...error } = childFailure(thrown);
        const stage = error.stage === undefined ? label : `${label}/${error.stage}`;
        const collected = plan.map?.collect && !FATAL.has(error.code);
        return { results: [{ ok: false, error }], usage, failure: collected ? undefined : { ...error, stage } };
      }
    },
  );
}

/** A child's mail comes under its label or, from an earlier run, under its key. */
export function renameFor(stage: string, label: string, key: string | undefined): Recipient["rename"] {
  return ({ name, item: meant }) => {
    const isOwn = meant === undefined ? name.startsWith(`${label}/`) : meant === key && stageOfPath(name) === stage;
    return isOwn ? { name: name.slice(name.indexOf("/") + 1) } : undefined;
  };
}

/** The options by which a child finds its idempotency keys and its earlier runs. */
function originsOf(
  { plan, sources, owner }: ChildContext,
  label: string,
  which: Pick<ChildPlace, "item" | "round">,
): RunOptions {
  if (!owner) return { sources: sourcesByPosition(sources, plan.id, label) };
  const address = { ...owner.address, labels: [...owner.address.labels, label] };
  return { place: { ...owner, stage: plan.id, ...which, sources, address } };
}

interface Child extends Pick<Recipient, "rename"> {
  type: string;
  label: string;
  args: unknown[];
  shouldHalt(): boolean;
}

export async function runChild<Result extends { usage: TokenUsage }>(
  { gate, budget, mail }: Parent,
  { scope, payloadLimit, owner, tags }: ChildContext<StagePlan>,
  { type, label, args, shouldHalt, rename }: Child,
): Promise<Result> {
  const workflowId = childWorkflowId(scope, label, owner ? FORMAT : 1);
  let usage: TokenUsage | undefined;
  const stops: (() => void)[] = [];
  try {
    for (let tries = 1; ; tries++) {
      await gate.take(1_000 + jsonBytes(args));
      if (shouldHalt()) throw new StepFailure(HALT_FAILURE);
      const child = await startChild<(...args: unknown[]) => Promise<Result>>(type, {
        workflowId,
        args,
        memo: { [MEMO.child]: true, ...(tags && { [MEMO.tags]: tags }) },
        staticSummary: label,
        workflowTaskTimeout: workflowTaskTimeoutMs(payloadLimit),
        parentClosePolicy: "REQUEST_CANCEL",
      }).catch((error: Error) => {
        // After a reset, the child of the run that was replaced may still hold the id.
        if (error.name === "WorkflowExecutionAlreadyStartedError" && tries < 60) return undefined;
        throw error;
      });
      if (child) {
        budget.started(workflowId);
        if (owner) stops.push(haltChildWhen(workflowId, shouldHalt), mail.serve({ workflowId, rename }));
        const result = await child.result();
        usage = result.usage;
        return result;
      }
      await sleep(tries * 1_000);
    }
  } catch (error) {
    usage = childFailure(error).usage;
    throw error;
  } finally {
    for (const stop of stops) stop();
    budget.ended(workflowId, totalTokens(usage));
  }
}

export function childFailure(error: unknown): Omit<RunFailure, "stages"> {
  if (error instanceof StepFailure) return { ...error.failure, usage: NO_USAGE };
  const inner = unwrap(error);
  // A child is a Restage run, so the details of its failure are a RunFailure.
  const details = inner instanceof ApplicationFailure ? (inner.details?.[0] as RunFailure | undefined) : undefined;
  if (details) {
    const { code, message, stage, usage, isStageError } = details;
    return { code, message, stage, usage, ...(isStageError && { isStageError }) };
  }
  if (inner instanceof TerminatedFailure) return { code: "terminated", message: inner.message, usage: UNKNOWN_USAGE };
  return { ...toStepFailure(error).failure, usage: UNKNOWN_USAGE };
}
