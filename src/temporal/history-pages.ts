import { type Client, WorkflowNotFoundError } from "@temporalio/client";
import type { temporal } from "@temporalio/proto";
import { abortable, isNotFound, isTooLarge, retryWhileUnavailable } from "./retries.js";

export type HistoryEvent = temporal.api.history.v1.IHistoryEvent;

/** Without `runId`, the newest run of that workflow id. */
export interface RunRef {
  workflowId: string;
  runId?: string;
}

export interface ReadOptions {
  /** Waits for new events until the run closes. Otherwise reading ends with what is there. */
  follow?: boolean;
  signal?: AbortSignal;
  /** Waits out a server that is down from the first page on, and not only once reading has begun. */
  patient?: boolean;
  /** The most transactions that a page holds. */
  pageSize?: number;
}

/** The server's own limit. */
const FULL_PAGE = 256;

export function runNotFound(client: Client, { workflowId, runId }: RunRef): WorkflowNotFoundError {
  const message = `There is no run "${workflowId}" in namespace "${client.options.namespace}". Temporal forgets a run when its retention period is over.`;
  return new WorkflowNotFoundError(message, workflowId, runId);
}

/** A run's raw history, a page at a time. Reading needs no worker, and adds nothing to the run. */
export async function* historyPages(
  client: Client,
  { workflowId, runId }: RunRef,
  { follow = false, signal, patient, pageSize = FULL_PAGE }: ReadOptions = {},
): AsyncGenerator<HistoryEvent[]> {
  let nextPageToken: Uint8Array | undefined;
  let maximumPageSize = pageSize;
  const read = (): Promise<temporal.api.workflowservice.v1.GetWorkflowExecutionHistoryResponse> =>
    abortable(client, signal, () =>
      client.workflowService.getWorkflowExecutionHistory({
        namespace: client.options.namespace,
        execution: { workflowId, runId },
        waitNewEvent: follow,
        maximumPageSize,
        nextPageToken,
      }),
    );

  for (;;) {
    const page = await (nextPageToken || patient ? retryWhileUnavailable(read, signal) : read()).catch(
      (error: unknown) => {
        // A user's own connection takes 4 MB at a time. One transaction is never larger than that.
        if (isTooLarge(error) && maximumPageSize > 1) return undefined;
        throw isNotFound(error) ? runNotFound(client, { workflowId, runId }) : error;
      },
    );
    if (!page) {
      maximumPageSize = maximumPageSize > 8 ? 8 : 1;
      continue;
    }
    yield page.history?.events ?? [];
    nextPageToken = page.nextPageToken;
    if (!nextPageToken?.length) return;
  }
}
