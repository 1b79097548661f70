import { randomUUID } from "node:crypto";
import { access } from "node:fs/promises";
import { propagation, context as tracing } from "@opentelemetry/api";
import { WorkflowExecutionAlreadyStartedError } from "@temporalio/client";
import type { WorkflowIdReusePolicy } from "@temporalio/common";
import { canonicalJson } from "../protocol/canonical-json.js";
import { findNonJson, jsonBytes } from "../protocol/json.js";
import { MAX_PAYLOAD_BYTES, tooLargeMessage, workflowTaskTimeoutMs } from "../protocol/limits.js";
import { StageError } from "../protocol/stage-error.js";
import { sameTags } from "../protocol/tags.js";
import { MEMO, type RunOptions } from "../protocol/wire.js";
import type { RunStart } from "../temporal/history-entries.js";
import { folderOf, payloadLimitOf } from "../temporal/settings.js";
import { readStart } from "../temporal/snapshot.js";
import { isMissingPayload } from "../temporal/storage-errors.js";
import type { Backend } from "./backend.js";
import { checkedTags } from "./checked-tags.js";
import { describePipeline } from "./describe.js";
import { RunLink } from "./run-link.js";

export interface Launch {
  pipeline: string;
  input: unknown;
  id?: string;
  onFailed?: "restart" | "rerun";
  taskQueue?: string;
  options: RunOptions;
}

const MAX_ID_LENGTH = 200;

/** Starts a run, or finds the one that this id already has, if that is running or has completed. */
export async function startRun(backend: Backend, launch: Launch): Promise<RunLink> {
  const { temporal } = backend;
  const { pipeline, input, id = `${pipeline}-${randomUUID()}`, taskQueue = backend.taskQueue } = launch;
  if (typeof id !== "string" || id === "" || id.length > MAX_ID_LENGTH || !id.isWellFormed()) {
    throw new TypeError(`A run's id must be 1 to ${MAX_ID_LENGTH} characters, none of them half of a surrogate pair.`);
  }
  const problem = findNonJson(input, "input");
  if (problem) throw new StageError(`${problem}, and a run's input must be plain JSON.`, { code: "not_json" });
  const tags = checkedTags(launch.options.tags);
  const payloadLimit = await makeRoom(backend, launch);

  const options: RunOptions = { ...launch.options, tags, trace: currentTrace() };
  const link = new RunLink(backend, id);
  link.taskQueue = taskQueue;
  for (
    let start: NextStart | undefined = { policy: "REJECT_DUPLICATE" };
    start;
    start = await afterConflict(link, launch)
  ) {
    try {
      const handle = await temporal.workflow.start(pipeline, {
        workflowId: id,
        taskQueue,
        args: [input, { ...options, ...start.options }],
        memo: tags && { [MEMO.tags]: tags },
        workflowTaskTimeout: workflowTaskTimeoutMs(payloadLimit),
        workflowIdReusePolicy: start.policy,
      });
      link.runId = handle.firstExecutionRunId;
      break;
    } catch (error) {
      if (!(error instanceof WorkflowExecutionAlreadyStartedError)) throw error;
    }
  }
  return link;
}

export function currentTrace(): RunOptions["trace"] {
  const trace: Record<string, string> = {};
  propagation.inject(tracing.active(), trace);
  return Object.keys(trace).length > 0 ? trace : undefined;
}

interface NextStart {
  policy: WorkflowIdReusePolicy;
  options?: Pick<RunOptions, "sources" | "previousRunId">;
}

/** The id is taken. Says how to start in its last run's place, or ties `link` to that run if it is the one to give back. */
async function afterConflict(link: RunLink, launch: Launch): Promise<NextStart | undefined> {
  const { backend, workflowId } = link;
  const { runId, status, memo } = await link.describe();
  const earlier = await readStart(backend.temporal, { workflowId, runId });
  const difference = await differenceFrom(earlier, launch);
  const hasFailed = ["FAILED", "CANCELLED", "TERMINATED", "TIMED_OUT"].includes(status.name);
  const isMadeUp = status.name === "COMPLETED" && memo?.[MEMO.simulated] && !(await workersSimulate(backend, launch));
  const reruns = launch.onFailed === "rerun";
  if (difference && (hasFailed ? reruns : !isMadeUp)) {
    const message = `Run "${workflowId}" already exists with ${difference}. Choose another id.`;
    throw new StageError(message, { code: "id_conflict" });
  }
  if (!hasFailed && !isMadeUp) {
    link.runId = runId;
    return undefined;
  }
  const sameWork = difference
    ? undefined
    : [{ workflowId, runId, scope: earlier.scope, restart: !reruns || undefined }];
  return {
    policy: isMadeUp ? "ALLOW_DUPLICATE" : "ALLOW_DUPLICATE_FAILED_ONLY",
    options: { sources: launch.options.sources ?? sameWork, previousRunId: runId },
  };
}

/** In what way an earlier run was other work than this, if it was. */
async function differenceFrom(earlier: RunStart, { pipeline, input, options }: Launch): Promise<string | undefined> {
  // Said first, so that one tenant learns nothing of another's run.
  if (!sameTags(earlier.options.tags, options.tags)) return "other tags";
  if (earlier.pipeline !== pipeline) return `pipeline "${earlier.pipeline}"`;
  const earlierInput = await earlier.input().catch((error: unknown) => {
    if (!isMissingPayload(error)) throw error;
    // The id is all that is left to go by, and a repeated side effect is the worse mistake.
    return input;
  });
  return canonicalJson(earlierInput ?? null) === canonicalJson(input ?? null) ? undefined : "another input";
}

/** With no worker to ask, the answer is no: a made-up result is given back only where another would be made. */
async function workersSimulate(backend: Backend, { pipeline, options }: Launch): Promise<boolean> {
  if (await backend.missingWorker(backend.taskQueue)) return false;
  return (await describePipeline(backend, pipeline, { version: options.version })).simulated === true;
}

/** Makes sure that the input can be carried, and gives the limit that then holds. */
async function makeRoom(backend: Backend, { pipeline, input, options }: Launch): Promise<number> {
  const converter = backend.temporal.options.loadedDataConverter;
  const bytes = jsonBytes(input);
  const folder = folderOf({ externalStorage: converter.externalStorage });
  if (bytes > MAX_PAYLOAD_BYTES && folder && !folder.dir && !(await backend.missingWorker(backend.taskQueue))) {
    // Under `restage dev` the workers have a folder on this machine, and that should need no setting.
    const { payloadDir = "" } = await describePipeline(backend, pipeline, { version: options.version });
    folder.dir = await access(payloadDir).then(
      () => payloadDir,
      () => undefined,
    );
  }
  const limit = payloadLimitOf({ externalStorage: converter.externalStorage });
  if (bytes > limit) throw new StageError(tooLargeMessage("The input", bytes, limit), { code: "payload_too_large" });
  return limit;
}
