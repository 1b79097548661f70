import type { WorkflowExecutionDescription } from "@temporalio/client";
import type { Receipt } from "../../protocol/session/wire.js";
import { StageError } from "../../protocol/stage-error.js";
import { runNotFound } from "../../temporal/history-pages.js";
import { ignoreNotFound } from "../open-runs.js";
import { RunLink } from "../run-link.js";
import { polls, refusalError, type SessionLink } from "./session-link.js";

/** How often a session is asked about a turn whose run does not exist yet. Most runs begin sooner than this. */
const ASK_EVERY_MS = 500;

/** The run of a session's turn, which may still be waiting in line. Whatever needs the run waits for it to begin. */
export class TurnLink extends RunLink {
  private hasBegun = false;
  /** Until the session has accepted the message, a run with this id may be that of someone else's. */
  private isAccepted: boolean;

  constructor(
    private readonly session: SessionLink,
    runId: string,
    private readonly receipt: (signal: AbortSignal) => Promise<Receipt | undefined>,
    { isAccepted = true } = {},
  ) {
    super(session.backend, runId);
    this.isAccepted = isAccepted;
  }

  override async describe(outer?: AbortSignal): Promise<WorkflowExecutionDescription> {
    if (this.hasBegun) return super.describe();
    const { signal, release } = this.backend.wait(outer, this);
    let askedAt = 0;
    let receipt: Receipt | undefined;
    try {
      for await (const waitedMs of polls(signal)) {
        const description = this.isAccepted ? await super.describe().catch(ignoreNotFound) : undefined;
        this.hasBegun = description !== undefined;
        if (description) return description;
        if (receipt?.state === "ended") throw runNotFound(this.backend.temporal, this);
        if (receipt?.state === "refused") throw refusalError(receipt.error);
        if (receipt?.state === "dropped" || receipt?.state === "unknown") break;
        if (this.isAccepted && waitedMs - askedAt < ASK_EVERY_MS) continue;
        askedAt = waitedMs;
        receipt = await this.receipt(signal);
        if (receipt && "runId" in receipt) [this.workflowId, this.isAccepted] = [receipt.runId, true];
      }
    } finally {
      release();
    }
    throw new StageError(`The turn "${this.workflowId}" was stopped before it began.`, { code: "cancelled" });
  }

  override async withdraw(): Promise<boolean> {
    if (!this.hasBegun) await this.session.stop(this.workflowId);
    return !this.hasBegun;
  }
}
