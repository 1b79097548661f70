import { randomUUID } from "node:crypto";
import { WorkflowFailedError } from "@temporalio/client";
import type { SentEvent } from "../protocol/sent-events.js";
import { type PipelineDescription, WORKFLOW } from "../protocol/wire.js";
import { abortable } from "../temporal/retries.js";
import type { Backend } from "./backend.js";
import { toStageError } from "./run-error.js";
import { RunLink } from "./run-link.js";

interface DescribeOptions {
  version?: string;
  /** An outside event to check against the pipeline. */
  event?: SentEvent;
  taskQueue?: string;
  /** Default: it waits for a worker, and says so. */
  timeoutMs?: number;
  signal?: AbortSignal;
}

/** Asks a worker what a pipeline takes. */
export async function describePipeline(
  backend: Backend,
  id: string,
  options: DescribeOptions,
): Promise<PipelineDescription> {
  const { version, event, taskQueue = backend.taskQueue, timeoutMs } = options;
  const { temporal } = backend;
  const workflowId = `${WORKFLOW.describe}-${randomUUID()}`;
  const { signal, release } = backend.wait(options.signal, timeoutMs ? undefined : new RunLink(backend, workflowId));
  const start = { workflowId, taskQueue, args: [id, { version }, event], workflowExecutionTimeout: timeoutMs };
  try {
    return await abortable(temporal, signal, () => temporal.workflow.execute(WORKFLOW.describe, start));
  } catch (error) {
    throw error instanceof WorkflowFailedError ? toStageError(error.cause, workflowId) : error;
  } finally {
    release();
  }
}
