import { getExternalWorkflowHandle, startChild } from "@temporalio/workflow";
import { jsonBytes } from "../../src/protocol/json.js";
import { MAX_PAYLOAD_BYTES, tooLargeMessage, workflowTaskTimeoutMs } from "../../src/protocol/limits.js";
import {
  bytesOf,
  makeRoom,
  type QueuedTurn,
  recordTurn,
  requestOf,
  type SessionState,
  sourcesOf,
} from "../../src/protocol/session/state.js";
import type { TurnOutcome } from "../../src/protocol/session/turn.js";
import { type ReadTurnArgs, SESSION, type SessionRef, type TurnReading } from "../../src/protocol/session/wire.js";
import { unlessEmpty } from "../../src/protocol/tags.js";
import { MEMO, type RunOptions } from "../../src/protocol/wire.js";
import { askWorkers } from "../engine/ask-workers.js";
import { toStepFailure } from "../engine/failures.js";

/** What a session's state needs in a payload besides its turns. */
const RESERVE_BYTES = 100_000;

/** Runs the turns that are in line, one after another, each as an ordinary run. */
export class TurnRunner {
  /** Set once the running turn has ended and been read. */
  private outcome?: TurnOutcome;
  private cancelled?: QueuedTurn;

  constructor(
    private readonly state: SessionState,
    private readonly ref: SessionRef,
  ) {
    const [first] = state.line;
    // The workflow that started this run has continued as new.
    if (first?.started) void this.follow(first, undefined);
  }

  get hasWork(): boolean {
    const [first] = this.state.line;
    if (!first) return false;
    return !first.started || this.outcome !== undefined || (first.stopped === true && this.cancelled !== first);
  }

  /** Takes the next step with the first turn in line. */
  async advance(): Promise<void> {
    const { state, outcome } = this;
    const [first] = state.line;
    if (!first) return;
    if (outcome || (first.stopped && !first.started)) {
      this.outcome = undefined;
      recordTurn(state, outcome ?? { status: "stopped", messages: [] }, Date.now());
    } else if (first.started) {
      this.cancelled = first;
      // A run that has closed in the meantime needs no cancel.
      await getExternalWorkflowHandle(first.runId)
        .cancel()
        .catch(() => undefined);
    } else await this.start(first);
  }

  private async start(turn: QueuedTurn): Promise<void> {
    const { state, ref } = this;
    makeRoom(state);
    const tags = unlessEmpty(state.tags);
    const { tokenBudget, trace } = turn;
    const options: RunOptions = { live: true, tags, tokenBudget, trace, sources: sourcesOf(state, turn) };
    const request = requestOf(state, turn);
    // Temporal would end the session itself over a command that is too large.
    const bytes = jsonBytes(request);
    if (bytes > MAX_PAYLOAD_BYTES) {
      const message = tooLargeMessage("its request", bytes, MAX_PAYLOAD_BYTES);
      this.outcome = { status: "failed", messages: [], error: { code: "payload_too_large", message } };
      return;
    }
    turn.started = true;
    const child = await startChild(ref.pipeline, {
      workflowId: turn.runId,
      args: [request, options],
      memo: tags && { [MEMO.tags]: tags },
      workflowTaskTimeout: workflowTaskTimeoutMs(state.payloadLimit ?? MAX_PAYLOAD_BYTES),
      workflowIdReusePolicy: "REJECT_DUPLICATE",
      parentClosePolicy: "ABANDON",
    }).catch((error: Error) => {
      // A reset of the session goes over the turn again, and its run is still there to be read.
      if (error.name !== "WorkflowExecutionAlreadyStartedError") throw error;
    });
    void this.follow(turn, child?.result());
  }

  /** How the run ended is read from its history, which is all that a stopped or failed one leaves. */
  private async follow({ runId }: QueuedTurn, ended: Promise<unknown> | undefined): Promise<void> {
    const { state, ref } = this;
    await ended?.catch(() => undefined);
    const held = bytesOf(state.line) + (state.hasStore ? 0 : bytesOf(state.turns));
    const args: ReadTurnArgs = { ...ref, runId, room: MAX_PAYLOAD_BYTES - RESERVE_BYTES - held };
    try {
      // A turn can wait for a person for as long as it takes.
      const { outcome, setup } = await askWorkers<TurnReading>(SESSION.activity.readTurn, args, "10y");
      Object.assign(state, setup);
      this.outcome = outcome;
    } catch (error) {
      this.outcome = { status: "failed", messages: [], error: toStepFailure(error).failure };
    }
  }
}
