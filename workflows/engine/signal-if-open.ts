import { getExternalWorkflowHandle } from "@temporalio/workflow";

/** Signals a parent or a child. One that has closed in the meantime no longer needs to know. */
export async function signalIfOpen(workflowId: string, signal: string, ...args: unknown[]): Promise<void> {
  await getExternalWorkflowHandle(workflowId)
    .signal(signal, ...args)
    .catch(() => undefined);
}
