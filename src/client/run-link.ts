import { type WorkflowExecutionDescription, WorkflowNotFoundError } from "@temporalio/client";
import { type RunRef, runNotFound } from "../temporal/history-pages.js";
import type { Backend } from "./backend.js";

/** Which execution a run handle means. From `get` that is the newest, found out at each use. */
export class RunLink {
  taskQueue: string;

  constructor(
    readonly backend: Backend,
    readonly workflowId: string,
    public runId?: string,
  ) {
    this.taskQueue = backend.taskQueue;
  }

  async describe(): Promise<WorkflowExecutionDescription> {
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

  async pin(): Promise<Required<RunRef>> {
    return { workflowId: this.workflowId, runId: this.runId ?? (await this.describe()).runId };
  }
}
