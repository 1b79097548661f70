import { setTimeout as sleep } from "node:timers/promises";
import { type Pipeline, type PipelineEvent, StageError } from "restage";
import type { RestageClient, Run } from "restage/client";
import { until } from "../support/watch.js";
import { chat, graph, map, schema, tools } from "./pipelines.mjs";
import type { Job } from "./workload.js";

/** A run that takes longer than this is stuck. */
const DEADLINE_MS = 240_000;
const EVENTS_PER_CONNECTION = 9;

/** All that a user saw of one run. */
export interface Outcome {
  job: Job;
  events: PipelineEvent[];
  result?: Awaited<ReturnType<Run["result"]>>;
  /** Without a `code`, the run's end was never heard of. */
  failure?: { code?: string; message: string };
  watcherError?: string;
}

export const pipelineOf = ({ kind }: Job): Pipeline => ({ chat, graph, map, schema, tools })[kind];

/** Starting and cancelling are safe to repeat, which is what a caller does while the server is down. */
async function insist<T>(call: () => Promise<T>, signal: AbortSignal): Promise<T> {
  for (;;) {
    try {
      return await call();
    } catch (error) {
      if (signal.aborted || StageError.is(error)) throw error;
      await sleep(500);
    }
  }
}

async function watch(run: Run, { job, events }: Outcome, signal: AbortSignal) {
  let after: string | undefined;
  do {
    const stream = run.events({ after, signal });
    for await (const event of stream) {
      const full = events.push(event) % EVENTS_PER_CONNECTION === 0;
      if (full && job.watcher === "reconnecting") break;
    }
    if (stream.cursor === after) return;
    after = stream.cursor;
  } while (job.watcher === "reconnecting" && events.at(-1)?.kind !== "pipeline:end");
}

/** Starts a run, watches it, cancels it if that is its fate, and waits for its end. It never rejects. */
export async function drive(client: RestageClient, job: Job, held: ReadonlySet<string>): Promise<Outcome> {
  const { id, kind, live, cancel } = job;
  const signal = AbortSignal.timeout(DEADLINE_MS);
  const outcome: Outcome = { job, events: [] };
  let watching: Promise<void> | undefined;
  try {
    const input = kind === "chat" ? { query: id } : { id };
    const pipeline = job.watcher === "history" ? kind : pipelineOf(job);
    const run = await insist(() => client.start(pipeline, input, { id, live }), signal);
    watching = watch(run, outcome, signal).catch((error) => {
      outcome.watcherError = `${error} ${error.cause ?? ""}`;
    });
    if (cancel) {
      if (cancel.after === "last request") await until(() => held.has(id), DEADLINE_MS);
      await sleep(cancel.delayMs);
      await insist(() => run.cancel(), signal);
    }
    outcome.result = await run.result({ signal });
  } catch (error) {
    outcome.failure = { code: StageError.is(error) ? error.code : undefined, message: String(error) };
  }
  await watching;
  return outcome;
}
