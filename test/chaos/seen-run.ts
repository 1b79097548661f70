import { setTimeout as sleep } from "node:timers/promises";
import { type Pipeline, type PipelineEvent, StageError } from "restage";
import type { Run } from "restage/client";
import { ofKind } from "../support/watch.js";
import type { Job } from "./jobs.js";
import { pipelinesOf } from "./pipelines.mjs";

const EVENTS_PER_CONNECTION = 9;

export interface SentAnswer {
  /** `due` answers an open question. `twice` follows it at once, and `late` comes when another question is open. */
  timing: "due" | "twice" | "late";
  by: "id" | "name";
  /** The question that the sender means. */
  approvalId: string;
  work: string;
  value: boolean;
  at: number;
  /** `taken`, an error's code, or `unsure` if an earlier try may have arrived. */
  reply?: string;
}

/** All that a user saw of one Temporal run. A job has one, or with a remedy two. */
export interface SeenRun extends Pick<Job, "stop" | "remedy"> {
  id?: string;
  runId?: string;
  /** The version that was asked for, if any. */
  version?: string;
  startedAt: number;
  /** When its user cancelled or terminated it. */
  stoppedAt?: number;
  /** The first and the last deploy whose workers may have served it. */
  deploys: [number, number];
  events: PipelineEvent[];
  answers: SentAnswer[];
  result?: Awaited<ReturnType<Run["result"]>>;
  /** Without a `code`, the run's end was never heard of. */
  failure?: { code?: string; message: string };
  watcherError?: string;
}

export interface Outcome {
  job: Job;
  runs: SeenRun[];
}

export const versionOf = ({ events }: SeenRun) => ofKind(events, "pipeline:start")[0]?.pipelineVersion;

const built = new Map<string, Record<string, Pipeline>>();

/** The pipeline as a client that was built with `deploy` holds it. */
export function pipelineOf({ kind }: Job, deploy: number, version: string): Pipeline {
  const pipelines = built.get(`${deploy} ${version}`) ?? pipelinesOf(deploy, version);
  built.set(`${deploy} ${version}`, pipelines);
  return pipelines[kind === "talk" || kind === "errand" ? "agent" : kind];
}

/** Repeats a call that is safe to repeat, which is what a caller does while the server is down. */
export async function insist<T>(call: () => Promise<T>, signal: AbortSignal): Promise<T> {
  for (;;) {
    try {
      return await call();
    } catch (error) {
      if (signal.aborted || StageError.is(error)) throw error;
      await sleep(500);
    }
  }
}

/** Reads a run's events to their end, in the job's manner. */
export async function* eventsOf(run: Run, { watcher }: Job, signal: AbortSignal): AsyncGenerator<PipelineEvent> {
  let after: string | undefined;
  let count = 0;
  let ended = false;
  do {
    const stream = run.events({ after, signal });
    for await (const event of stream) {
      yield event;
      ended = event.kind === "pipeline:end";
      if (++count % EVENTS_PER_CONNECTION === 0 && watcher === "reconnecting") break;
    }
    if (stream.cursor === after) return;
    after = stream.cursor;
  } while (watcher === "reconnecting" && !ended);
}
