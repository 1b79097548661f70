import {
  ApplicationFailure,
  CancellationScope,
  condition,
  defineQuery,
  log,
  makeContinueAsNewFunc,
  setDefaultSignalHandler,
  setHandler,
  uuid4,
  workflowInfo,
} from "@temporalio/workflow";
import { jsonBytes } from "../../src/protocol/json.js";
import { MAX_PAYLOAD_BYTES } from "../../src/protocol/limits.js";
import { receiptOf } from "../../src/protocol/session/admit.js";
import {
  bytesOf,
  type Command,
  newSessionState,
  type SessionState,
  settled,
} from "../../src/protocol/session/state.js";
import { type Conversation, type Receipt, SESSION, sessionOf } from "../../src/protocol/session/wire.js";
import { MEMO } from "../../src/protocol/wire.js";
import { Keeper } from "./keeper.js";
import { TurnRunner } from "./turns.js";

/** A session that has left a worker's cache is replayed for its next message, so its history is kept short. */
const HISTORY = { events: 1_000, bytes: 4_000_000 };
/** Continuing as new copies the conversation, so a long one does so less often: one more event for so many bytes. */
const BYTES_PER_EVENT = 250;
/** How much longer it may grow in the middle of a turn, whose end the next workflow would have to poll for. */
const IN_MID_TURN = { events: 2_000, bytes: 8_000_000 };
const SAVE_AGAIN_MS = 30_000;

/** The workflow of a session: it puts messages in order, runs a turn for each, and keeps the conversation. */
export function runSession(carried: Partial<SessionState> | undefined): Promise<void> {
  const { cancelRequested } = CancellationScope.current();
  return CancellationScope.nonCancellable(() => keepSession(carried, cancelRequested));
}

async function keepSession(carried: Partial<SessionState> | undefined, cancelRequested: Promise<never>): Promise<void> {
  const { workflowId, originalExecutionRunId, continuedFromExecutionRunId } = workflowInfo();
  const ref = sessionOf(workflowId);
  if (!ref) {
    const message = `A session's workflow id must be "${SESSION.workflow}/PIPELINE/SESSION".`;
    throw ApplicationFailure.nonRetryable(message, "invalid_input");
  }
  const state = { ...newSessionState(originalExecutionRunId), ...(continuedFromExecutionRunId && carried) };
  const keeper = new Keeper(state, ref);
  const turns = new TurnRunner(state, ref);
  // One handler for all, because signals that have handlers of their own can overtake each other as a workflow starts.
  setDefaultSignalHandler((name, payload) => void state.mailbox.push(...commandsOf(name, payload)));
  // Closing would lose the conversation, so a cancel only stops the turn.
  cancelRequested.catch(() => state.mailbox.push({ type: "stop" }));
  setHandler(defineQuery<Receipt, [string, string?]>(SESSION.query.receipt), (id, ticket) =>
    receiptOf(state, ref.session, id, ticket),
  );
  setHandler(defineQuery<Conversation, [last?: number]>(SESSION.query.conversation), (last) => viewOf(state, last));

  const hasCommand = (): boolean => state.mailbox.length > 0 && !keeper.waitsForTurns;
  const hasWork = (): boolean => turns.hasWork || hasCommand();
  for (;;) {
    if (turns.hasWork) await turns.advance();
    else if (hasCommand()) {
      const isDeleted = await keeper.takeCommand();
      // What was sent after a delete begins a session of its own.
      if (isDeleted && state.mailbox.length > 0) return continueAs({ mailbox: state.mailbox });
      if (state.tags === undefined && state.mailbox.length === 0) return;
    } else {
      const isSaved = await keeper.save();
      if (!isHistoryLong(state)) await (isSaved ? condition(hasWork) : condition(hasWork, SAVE_AGAIN_MS));
    }
    if (isHistoryLong(state)) return continueAs(state);
  }
}

function commandsOf(name: string, payload: unknown): Command[] {
  switch (name) {
    case SESSION.signal.message: {
      const message = typeof payload === "string" ? { text: payload } : Object(payload);
      // Clients in some languages write a field that is not set as null.
      const given = Object.entries(message).filter(([, value]) => value !== null);
      return [{ type: "message", message: { id: uuid4(), text: "", ...Object.fromEntries(given) } }];
    }
    case SESSION.signal.stop:
      return [{ type: "stop", runId: typeof payload === "string" ? payload : undefined }];
    case SESSION.signal.delete:
      return [{ type: "delete", ticket: typeof payload === "string" ? payload : undefined }];
    default:
      log.warn(`A session takes the signals ${Object.values(SESSION.signal).join(", ")}, and not "${name}".`);
      return [];
  }
}

function viewOf({ tags, turns, line, mailbox }: SessionState, last: number | undefined): Conversation {
  return {
    tags,
    turns: turns.slice(last ? -last : 0).map(settled),
    open: line.map(({ id, text, runId, regenerates, stopped }) => ({ id, text, runId, regenerates, stopped })),
    unread: mailbox.length > 0 || undefined,
  };
}

/** Whoever deletes a session waits for the workflow that was signalled, so that one must carry the delete out. */
function isHistoryLong(state: SessionState): boolean {
  const { historyLength, historySize } = workflowInfo();
  const slack = state.line[0]?.started ? IN_MID_TURN : { events: 0, bytes: 0 };
  const events = HISTORY.events + slack.events + bytesOf(state.turns) / BYTES_PER_EVENT;
  if (historyLength < events && historySize < HISTORY.bytes + slack.bytes) return false;
  return state.mailbox.every(({ type }) => type !== "delete") && jsonBytes(state) <= MAX_PAYLOAD_BYTES;
}

function continueAs(state: Partial<SessionState>): Promise<never> {
  const memo = { [SESSION.epochMemo]: state.epoch ?? null, [MEMO.tags]: state.tags ?? null };
  return makeContinueAsNewFunc({ memo })(state);
}
