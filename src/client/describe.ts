import { randomUUID } from "node:crypto";
import { WorkflowFailedError } from "@temporalio/client";
import type { SentEvent } from "../protocol/sent-events.js";
import { type PipelineDescription, WORKFLOW } from "../protocol/wire.js";
import { abortable } from "../temporal/retries.js";
import { toStageError } from "./run-error.js";
import { RunLink } from "./run-link.js";
import type { Session } from "./session.js";

interface DescribeOptions {
  version?: string;
  /** An outside event to check against the pipeline. */
  event?: SentEvent;
  taskQueue?: string;
  /** Default: it waits for a worker, and says so. */
  timeoutMs?: number;
}

/** Asks a worker what a pipeline takes. */
export async function describePipeline(
  session: Session,
  id: string,
  options: DescribeOptions,
): Promise<PipelineDescription> {
  const { version, event, taskQueue = session.taskQueue, timeoutMs } = options;
  const { temporal } = session;
  const workflowId = `${WORKFLOW.describe}-${randomUUID()}`;
  const { signal, release } = session.wait(undefined, timeoutMs ? undefined : new RunLink(session, workflowId));
  const start = { workflowId, taskQueue, args: [id, { version }, event], workflowExecutionTimeout: timeoutMs };
  try {
    return await abortable(temporal, signal, () => temporal.workflow.execute(WORKFLOW.describe, start));
  } catch (error) {
    throw error instanceof WorkflowFailedError ? toStageError(error.cause, workflowId) : error;
  } finally {
    release();
  }
}
