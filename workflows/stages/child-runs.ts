import { ApplicationFailure, sleep, startChild, TerminatedFailure } from "@temporalio/workflow";
import { jsonBytes, type Page } from "../../src/protocol/json.js";
import { tooLargeMessage, workflowTaskTimeoutMs } from "../../src/protocol/limits.js";
import type { ChildPlan } from "../../src/protocol/plan.js";
import type { Failure, ItemResult, RunFailure, RunResult } from "../../src/protocol/result.js";
import { childSources, type RerunSource } from "../../src/protocol/reuse.js";
import { sumUsage, type TokenUsage, totalTokens, UNKNOWN_USAGE } from "../../src/protocol/usage.js";
import { MEMO, type RunOptions } from "../../src/protocol/wire.js";
import type { Budget } from "../engine/budget.js";
import { toStepFailure, unwrap } from "../engine/failures.js";
import type { TaskGate } from "../engine/task-gate.js";

/** The workflow that starts the children: the run itself, or a group of a large map. */
export interface Parent {
  gate: TaskGate;
  budget: Budget;
}

/** What all the children of one stage share. */
export interface Brood extends Pick<RunOptions, "live" | "trace"> {
  plan: ChildPlan;
  scope: string;
  sources: RerunSource[];
  payloadLimit: number;
}

/** How some consecutive items went. With `failure` the stage fails, and `results` means nothing. */
export interface Outcome {
  results: ItemResult[];
  usage: TokenUsage;
  failure?: Failure & { stage?: string };
}

/** Even a map that collects errors stops for these. */
const FATAL = new Set(["cancelled", "budget_exceeded", "unknown_pipeline", "unknown_stage"]);

/** Runs jobs on `lanes`, each of which takes the next job when it is free, and starts none after a failure. */
export async function runJobs<Job>(
  jobs: Job[],
  lanes: number[],
  payloadLimit: number,
  work: (job: Job, lane: number) => Promise<Outcome>,
): Promise<Outcome> {
  const outcomes: Outcome[] = [];
  const queue = jobs.entries();
  let failure: Outcome["failure"];
  let bytes = 0;
  await Promise.all(
    lanes.map(async (lane) => {
      for (const [index, job] of queue) {
        if (failure) return;
        const outcome = await work(job, lane);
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
export function runItems(parent: Parent, brood: Brood, page: Page<unknown>, concurrency: number): Promise<Outcome> {
  const { plan, live, trace } = brood;
  const width = Math.min(concurrency, page.items.length);
  const jobs = page.items.map((item, at) => ({ item, label: plan.map ? `${plan.id}[${page.offset + at}]` : plan.id }));

  return runJobs(jobs, Array(width).fill(1), brood.payloadLimit, async ({ item, label }) => {
    const sources = childSources(brood.sources, plan.id, label);
    const options: RunOptions = { version: plan.version, live, trace, sources, ...parent.budget.forChild(width) };
    try {
      const { output, usage } = await runChild<RunResult>(parent, brood, plan.pipeline, label, [item, options]);
      return { results: [{ ok: true, output }], usage };
    } catch (thrown) {
      const { usage, ...error } = childFailure(thrown);
      const stage = error.stage === undefined ? label : `${label}/${error.stage}`;
      const collected = plan.map?.collect && !FATAL.has(error.code);
      return { results: [{ ok: false, error }], usage, failure: collected ? undefined : { ...error, stage } };
    }
  });
}

export async function runChild<Result extends { usage: TokenUsage }>(
  { gate, budget }: Parent,
  { scope, payloadLimit }: Brood,
  type: string,
  label: string,
  args: unknown[],
): Promise<Result> {
  const workflowId = `${scope}/${label}`;
  let usage: TokenUsage | undefined;
  try {
    for (let tries = 1; ; tries++) {
      await gate.take(1_000 + jsonBytes(args));
      const child = await startChild<(...args: unknown[]) => Promise<Result>>(type, {
        workflowId,
        args,
        memo: { [MEMO.child]: true },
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
    budget.ended(workflowId, totalTokens(usage));
  }
}

export function childFailure(error: unknown): Omit<RunFailure, "stages"> {
  const inner = unwrap(error);
  // A child is a Restage run, so the details of its failure are a RunFailure.
  const details = inner instanceof ApplicationFailure ? (inner.details?.[0] as RunFailure | undefined) : undefined;
  if (details) return { code: details.code, message: details.message, stage: details.stage, usage: details.usage };
  if (inner instanceof TerminatedFailure) return { code: "terminated", message: inner.message, usage: UNKNOWN_USAGE };
  return { ...toStepFailure(error).failure, usage: UNKNOWN_USAGE };
}
