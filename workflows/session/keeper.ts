import { log, upsertMemo } from "@temporalio/workflow";
import { paginate } from "../../src/protocol/json.js";
import { PAGE_BYTES } from "../../src/protocol/limits.js";
import { admit, heldMessage, noteVerdict } from "../../src/protocol/session/admit.js";
import {
  makeRoom,
  type QueuedTurn,
  type SessionState,
  settled,
  type Verdict,
} from "../../src/protocol/session/state.js";
import {
  type LookedUp,
  type LookUpArgs,
  messageProblem,
  type SaveArgs,
  SESSION,
  type SentMessage,
  type SessionRef,
} from "../../src/protocol/session/wire.js";
import { NO_TAGS } from "../../src/protocol/tags.js";
import { MEMO } from "../../src/protocol/wire.js";
import { askWorkers } from "../engine/ask-workers.js";
import { toStepFailure } from "../engine/failures.js";

/** Acts on a session's signals in the order they came, and keeps its store up to date. */
export class Keeper {
  constructor(
    private readonly state: SessionState,
    private readonly ref: SessionRef,
  ) {}

  /** A delete first stops every turn, and goes on once they have ended. */
  get waitsForTurns(): boolean {
    const { mailbox, line } = this.state;
    return mailbox[0]?.type === "delete" && line.length > 0 && line.every(({ stopped }) => stopped);
  }

  /** Acts on the oldest signal, and says whether the session has been deleted. Until then a query shows it as unread. */
  async takeCommand(): Promise<boolean> {
    const { state } = this;
    const [command] = state.mailbox;
    let isDeleted = false;
    if (command?.type === "message") {
      const { message } = command;
      noteVerdict(state, message.ticket ?? message.id, await this.judge(message));
    } else if (command?.type === "stop") {
      const turn = command.runId ? state.line.find(({ runId }) => runId === command.runId) : await this.turnToStop();
      if (turn) turn.stopped = true;
    } else if (state.line.length > 0) {
      for (const turn of state.line) turn.stopped = true;
      return false;
    } else isDeleted = await this.delete(command?.ticket);
    state.mailbox.shift();
    return isDeleted;
  }

  /** Says whether the store, if there is one, now has every turn. The workflow holds on to those that it has not. */
  async save(): Promise<boolean> {
    const { state, ref } = this;
    const unsaved = state.hasStore ? state.turns.filter(({ number }) => number >= state.saved) : [];
    try {
      for (const { items } of paginate(unsaved.map(settled), PAGE_BYTES)) {
        const args: SaveArgs = { ...ref, turns: items, tags: state.tags ?? NO_TAGS };
        state.hasStore = await askWorkers<boolean>(SESSION.activity.save, args);
        if (!state.hasStore) return true;
        state.saved = 1 + Math.max(...items.map(({ number }) => number));
      }
    } catch (error) {
      log.warn(`Turns of a session are not saved yet, and will be tried again: ${toStepFailure(error).message}`);
      return false;
    }
    makeRoom(state);
    return true;
  }

  private async judge(message: SentMessage): Promise<Verdict> {
    const { state, ref } = this;
    const problem = messageProblem(message);
    if (problem) return { error: { code: "invalid_input", message: `The message is invalid: ${problem}` } };
    // A session that is never idle must save its turns too.
    await this.save();
    const messageId = message.regenerate ? message.regenerate.of : message.id;
    const args: LookUpArgs = {
      ...ref,
      messageId: heldMessage(state, messageId) ? undefined : messageId,
      restore: state.tags === undefined,
      // Its sender may have heard of that run's end before this workflow has.
      runId: message.ifBusy === "reject" && state.line[0]?.started ? state.line[0].runId : undefined,
    };
    const hasQuestions = args.restore || state.hasStore || args.runId !== undefined;
    try {
      const found = hasQuestions ? await askWorkers<LookedUp>(SESSION.activity.lookUp, args) : {};
      const last = found.restored?.turns.at(-1);
      Object.assign(state, found.setup, found.restored, last && { saved: last.number + 1 });
      const verdict = admit(state, ref.session, message, found);
      // A client can check the memo without a worker.
      if (args.restore && state.tags) upsertMemo({ [MEMO.tags]: state.tags });
      return verdict;
    } catch (error) {
      return { error: toStepFailure(error).failure };
    }
  }

  /** The first turn that is still going. Whoever sends a stop may have seen one end before this workflow has. */
  private async turnToStop(): Promise<QueuedTurn | undefined> {
    const [first, second] = this.state.line.filter(({ stopped }) => !stopped);
    if (!first?.started || !second) return first;
    const args: LookUpArgs = { ...this.ref, runId: first.runId };
    const found = await askWorkers<LookedUp>(SESSION.activity.lookUp, args).catch(() => undefined);
    return found?.hasClosed ? second : first;
  }

  /** If the store fails, the session stays as it was, and the verdict on the delete says why. */
  private async delete(ticket: string | undefined): Promise<boolean> {
    const { state, ref } = this;
    try {
      await askWorkers(SESSION.activity.delete, ref);
    } catch (error) {
      if (ticket) noteVerdict(state, ticket, { error: toStepFailure(error).failure });
      return false;
    }
    Object.assign(state, { tags: undefined, turns: [], cut: undefined, lastRequest: undefined, verdicts: [] });
    return true;
  }
}
