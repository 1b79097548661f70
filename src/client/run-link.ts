import { type WorkflowExecutionDescription, WorkflowNotFoundError } from "@temporalio/client";
import { type RunRef, runNotFound } from "../temporal/history-pages.js";
import type { Backend } from "./backend.js";

/** Which execution a run handle means. From `get` that is the newest, found out at each use. */
export class RunLink {
  taskQueue: string;

  constructor(
    readonly backend: Backend,
    public workflowId: string,
    public runId?: string,
  ) {
    this.taskQueue = backend.taskQueue;
  }

  /** `signal` ends the wait for a run that has not begun, as a session's turn may not have. */
  async describe(_signal?: AbortSignal): Promise<WorkflowExecutionDescription> {
    const { temporal } = this.backend;
    const { workflowId, runId } = this;
    try {
      const description = await temporal.workflow.getHandle(workflowId, runId).describe();
      this.taskQueue = description.taskQueue;
      return description;
    } catch (error) {
      throw error instanceof WorkflowNotFoundError ? runNotFound(temporal, { workflowId }) : error;
    }
  }

  async pin(signal?: AbortSignal): Promise<Required<RunRef>> {
    const runId = this.runId ?? (await this.describe(signal)).runId;
    return { workflowId: this.workflowId, runId };
  }

  /** Stops a run that may not have begun, if the handle has a way to. Says whether it had. */
  async withdraw(): Promise<boolean> {
    return false;
  }
}
