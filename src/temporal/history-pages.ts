import { type Client, Connection, WorkflowNotFoundError } from "@temporalio/client";
import type { temporal } from "@temporalio/proto";
import { abortable, isNotFound, retryWhileUnavailable } from "./retries.js";

export type HistoryEvent = temporal.api.history.v1.IHistoryEvent;
type HistoryPage = temporal.api.workflowservice.v1.GetWorkflowExecutionHistoryResponse;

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

const RECEIVE_LIMIT = "grpc.max_receive_message_length";
/** For `Connection.connect`. The SDK means to raise gRPC's limit from 4 MB, but leaves the prefix out of its name. */
export const LARGE_MESSAGES = { channelArgs: { [RECEIVE_LIMIT]: 128 * 1024 * 1024 } };
const SMALL_HISTORY_BYTES = 1_000_000;

export function runNotFound(client: Client, { workflowId, runId }: RunRef): WorkflowNotFoundError {
  const message = `There is no run "${workflowId}" in namespace "${client.options.namespace}". Temporal forgets a run when its retention period is over.`;
  return new WorkflowNotFoundError(message, workflowId, runId);
}

/** A run's raw history, a page at a time. Reading needs no worker, and adds nothing to the run. */
export async function* historyPages(
  client: Client,
  { workflowId, runId }: RunRef,
  { follow = false, signal, patient, pageSize }: ReadOptions = {},
): AsyncGenerator<HistoryEvent[]> {
  const common = { namespace: client.options.namespace, execution: { workflowId, runId } };
  let nextPageToken: Uint8Array | undefined;

  async function read(): Promise<HistoryPage> {
    const mayNotFit = takesOnlySmallMessages(client) && pageSize !== 1 && (nextPageToken || !(await isSmall()));
    const maximumPageSize = mayNotFit ? 1 : pageSize;
    const request = { ...common, waitNewEvent: follow, maximumPageSize, nextPageToken };
    return client.workflowService.getWorkflowExecutionHistory(request);
  }

  async function isSmall(): Promise<boolean> {
    const { workflowExecutionInfo } = await client.workflowService.describeWorkflowExecution(common);
    return Number(workflowExecutionInfo?.historySizeBytes) < SMALL_HISTORY_BYTES;
  }

  do {
    const readOnce = (): Promise<HistoryPage> => abortable(client, signal, read);
    const reading = nextPageToken || patient ? retryWhileUnavailable(readOnce, signal) : readOnce();
    const page = await reading.catch((error: unknown) => {
      throw isNotFound(error) ? runNotFound(client, { workflowId, runId }) : error;
    });
    nextPageToken = page.nextPageToken;
    yield page.history?.events ?? [];
  } while (nextPageToken?.length);
}

/**
 * A user's own connection takes 4 MB at a time, and the SDK spends a minute on retries of a larger page. Such a
 * connection reads one transaction a page, which always fits, unless the whole history is known to be small.
 */
function takesOnlySmallMessages({ connection }: Client): boolean {
  return connection instanceof Connection && !(RECEIVE_LIMIT in (connection.options.channelArgs ?? {}));
}
