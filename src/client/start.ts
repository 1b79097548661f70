import { randomUUID } from "node:crypto";
import { access } from "node:fs/promises";
import { isDeepStrictEqual } from "node:util";
import { propagation, context as tracing } from "@opentelemetry/api";
import { WorkflowExecutionAlreadyStartedError, WorkflowFailedError } from "@temporalio/client";
import type { WorkflowIdReusePolicy } from "@temporalio/common";
import { findNonJson, jsonBytes } from "../protocol/json.js";
import { MAX_PAYLOAD_BYTES, tooLargeMessage, workflowTaskTimeoutMs } from "../protocol/limits.js";
import type { RerunSource } from "../protocol/reuse.js";
import { StageError } from "../protocol/stage-error.js";
import { type PipelineDescription, type RunOptions, WORKFLOW } from "../protocol/wire.js";
import type { RunStart } from "../temporal/history-entries.js";
import { abortable, type RunRef } from "../temporal/history-pages.js";
import { folderOf, payloadLimitOf } from "../temporal/settings.js";
import { readStart } from "../temporal/snapshot.js";
import { toStageError } from "./run-error.js";
import { RunLink } from "./run-link.js";
import type { Session } from "./session.js";

export interface Launch {
  pipeline: string;
  input: unknown;
  id?: string;
  onFailed?: "restart" | "rerun";
  taskQueue?: string;
  options: RunOptions;
}

/** How many reruns back a finished stage is still found. */
const MAX_SOURCES = 10;

/** The sources of a rerun of `ref`: that run, and its own. */
export function sourcesFrom(ref: Required<RunRef>, { scope, options }: RunStart, from?: string): RerunSource[] {
  return [{ ...ref, scope, from }, ...(options.sources ?? [])].slice(0, MAX_SOURCES);
}

/** Starts a run, or finds the one that this id already has, if that is running or has completed. */
export async function startRun(session: Session, launch: Launch): Promise<RunLink> {
  const { temporal } = session;
  const { pipeline, input, id = `${pipeline}-${randomUUID()}`, taskQueue = session.taskQueue } = launch;
  if (typeof id !== "string" || id === "" || id.length > 200)
    throw new TypeError("A run's id must be 1 to 200 characters.");
  const problem = findNonJson(input, "input");
  if (problem) throw new StageError(`${problem}, and a run's input must be plain JSON.`, { code: "not_json" });
  const payloadLimit = await makeRoom(session, launch);

  const trace: Record<string, string> = {};
  propagation.inject(tracing.active(), trace);
  const options: RunOptions = { ...launch.options, trace: Object.keys(trace).length > 0 ? trace : undefined };
  const link = new RunLink(session, id);
  link.taskQueue = taskQueue;
  /** False when the id is taken. */
  const begin = async (policy: WorkflowIdReusePolicy, sources = options.sources): Promise<boolean> => {
    try {
      const handle = await temporal.workflow.start(pipeline, {
        workflowId: id,
        taskQueue,
        args: [input, { ...options, sources }],
        workflowTaskTimeout: workflowTaskTimeoutMs(payloadLimit),
        workflowIdReusePolicy: policy,
      });
      link.runId = handle.firstExecutionRunId;
      return true;
    } catch (error) {
      if (error instanceof WorkflowExecutionAlreadyStartedError) return false;
      throw error;
    }
  };

  const rerun = launch.onFailed === "rerun";
  if (await begin(rerun ? "REJECT_DUPLICATE" : "ALLOW_DUPLICATE_FAILED_ONLY")) return link;
  const ref = await link.pin();
  const earlier = await readStart(temporal, ref);
  const [was, is] = [await earlier.input(), input].map((value) => JSON.parse(JSON.stringify(value ?? null)));
  if (earlier.pipeline !== pipeline || !isDeepStrictEqual(was, is)) {
    const other = earlier.pipeline === pipeline ? "another input" : `pipeline "${earlier.pipeline}"`;
    throw new StageError(`Run "${id}" already exists with ${other}. Choose another id.`, { code: "id_conflict" });
  }
  const sources = earlier.options.version === options.version ? sourcesFrom(ref, earlier) : undefined;
  if (!rerun || !(await begin("ALLOW_DUPLICATE_FAILED_ONLY", sources))) link.runId = (await link.pin()).runId;
  return link;
}

/** Makes sure that the input can be carried, and gives the limit that then holds. */
async function makeRoom(session: Session, { pipeline, input, options }: Launch): Promise<number> {
  const converter = session.temporal.options.loadedDataConverter;
  const bytes = jsonBytes(input);
  const folder = folderOf({ externalStorage: converter.externalStorage });
  if (bytes > MAX_PAYLOAD_BYTES && folder && !folder.dir && !(await session.missingWorker(session.taskQueue))) {
    // Under `restage dev` the workers have a folder on this machine, and that should need no setting.
    const { payloadDir = "" } = await describePipeline(session, pipeline, options.version);
    folder.dir = await access(payloadDir).then(
      () => payloadDir,
      () => undefined,
    );
  }
  const limit = payloadLimitOf({ externalStorage: converter.externalStorage });
  if (bytes > limit) throw new StageError(tooLargeMessage("The input", bytes, limit), { code: "payload_too_large" });
  return limit;
}

/** Asks a worker what a pipeline takes. */
export async function describePipeline(session: Session, id: string, version?: string): Promise<PipelineDescription> {
  const { temporal, taskQueue } = session;
  const workflowId = `${WORKFLOW.describe}-${randomUUID()}`;
  const { signal, release } = session.wait(undefined, new RunLink(session, workflowId));
  try {
    return await abortable(temporal, signal, () =>
      temporal.workflow.execute(WORKFLOW.describe, { workflowId, taskQueue, args: [id, { version }] }),
    );
  } catch (error) {
    throw error instanceof WorkflowFailedError ? toStageError(error.cause, workflowId) : error;
  } finally {
    release();
  }
}
