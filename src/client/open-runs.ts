import { type Client, type WorkflowExecutionDescription, WorkflowNotFoundError } from "@temporalio/client";
import pLimit from "p-limit";
import { WORKFLOW } from "../protocol/wire.js";

/** How many requests a walk has under way at once. */
export const REQUESTS_AT_ONCE = 32;

/** A workflow that is open: a run, or a group of a large map's items. */
export interface OpenRun {
  description: WorkflowExecutionDescription;
  /** What comes before its stages' names in the run at the top: nothing, or such as `each[3]/review/`. */
  prefix: string;
  /** Whether a large map lies above it, so that the events of the run at the top do not show it. */
  inLargeMap: boolean;
}

/** A workflow's description, or nothing if it has closed or is gone. */
export async function describeIfOpen(
  client: Client,
  workflowId: string,
  runId?: string,
): Promise<WorkflowExecutionDescription | undefined> {
  const description = await client.workflow.getHandle(workflowId, runId).describe().catch(ignoreNotFound);
  return description?.status.name === "RUNNING" ? description : undefined;
}

export function ignoreNotFound(error: unknown): undefined {
  if (!(error instanceof WorkflowNotFoundError)) throw error;
}

/**
 * An open run and all that is open below it, each before its children. It costs one request for each, so a map counts
 * by its `concurrency` and not by its size.
 */
export function openRunsOf(client: Client, top: WorkflowExecutionDescription): Promise<OpenRun[]> {
  const limit = pLimit(REQUESTS_AT_ONCE);
  async function walk(run: OpenRun): Promise<OpenRun[]> {
    const children = (run.description.raw.pendingChildren ?? []).map(async ({ workflowId, runId }) => {
      // A child has no run id until it has started.
      const description = workflowId && runId && (await limit(describeIfOpen, client, workflowId, runId));
      if (!description) return [];
      if (description.type === WORKFLOW.group) return walk({ ...run, description, inLargeMap: true });
      const label = workflowId.slice(workflowId.lastIndexOf("/") + 1);
      return walk({ ...run, description, prefix: `${run.prefix}${label}/` });
    });
    return [run, ...(await Promise.all(children)).flat()];
  }
  return walk({ description: top, prefix: "", inLargeMap: false });
}
