// Whether a session takes a message, and what its sender is told.
import { jsonBytes } from "../json.js";
import { MAX_QUEUED_MESSAGES, MAX_SESSION_BYTES } from "../limits.js";
import type { Failure } from "../result.js";
import { NO_TAGS, sameTags } from "../tags.js";
import { bytesOf, type Command, type QueuedTurn, type SessionState, type Verdict } from "./state.js";
import { type LookedUp, type Receipt, type SentMessage, turnRunId } from "./wire.js";

/** A sender reads its verdict within moments, so only the latest are kept. */
const VERDICTS_KEPT = 200;

export const OTHER_TAGS: Readonly<Failure> = {
  code: "id_conflict",
  message: "The session already exists with other tags. Give it the tags that it began with, or choose another id.",
};

/** The message with this id, if the workflow holds it. */
export function heldMessage({ line, turns }: SessionState, id: string | undefined): LookedUp["earlier"] {
  const turn = turns.findLast((each) => each.id === id);
  return line.findLast((each) => each.id === id) ?? (turn && { ...turn, text: turn.messages[0]?.content ?? "" });
}

/** Puts a message in line, unless it is refused or has come before. It marks the turns that the message interrupts. */
export function admit(state: SessionState, session: string, message: SentMessage, found: LookedUp): Verdict {
  if (state.tags && !sameTags(state.tags, message.tags)) return { error: OTHER_TAGS };
  const runId = turnRunId(session, state.epoch, message.id);
  const next = message.regenerate ? regeneration(state, message, runId, found) : question(state, message, runId, found);
  if (!isTurn(next)) return next;

  const ifBusy = message.regenerate ? "queue" : (message.ifBusy ?? "queue");
  const ahead = state.line.length - (found.hasClosed ? 1 : 0);
  if (ahead > 0 && ifBusy === "reject") return refusal("session_busy", "The session is still answering a message.");
  if (ahead > MAX_QUEUED_MESSAGES) {
    return refusal("session_busy", `${MAX_QUEUED_MESSAGES} messages are waiting in the session already.`);
  }
  const tooLarge = sizeProblem(state, next);
  if (tooLarge) return tooLarge;

  for (const turn of state.line) if (ifBusy === "interrupt" || turn.id === next.id) turn.stopped = true;
  state.tags ??= message.tags ?? NO_TAGS;
  state.line.push(next);
  return { runId };
}

function isTurn(next: QueuedTurn | Verdict): next is QueuedTurn {
  return "text" in next;
}

function question(state: SessionState, message: SentMessage, runId: string, found: LookedUp): QueuedTurn | Verdict {
  const { id, request, tokenBudget, trace } = message;
  const text = message.text.toWellFormed();
  const earlier = heldMessage(state, id) ?? found.earlier;
  if (!earlier) return { id, text, runId, request, tokenBudget, trace };
  if (earlier.text === text) return { runId: earlier.runId ?? runId };
  return refusal("id_conflict", `The session already has a message "${id}" with another text. Choose another id.`);
}

function regeneration(state: SessionState, message: SentMessage, runId: string, found: LookedUp): QueuedTurn | Verdict {
  const { regenerate, request, tokenBudget, trace } = message;
  if ([...state.line, ...state.turns].some((turn) => turn.runId === runId)) return { runId };
  const id = (state.line.at(-1) ?? state.turns.at(-1))?.id;
  const last = heldMessage(state, id);
  if (id !== undefined && last && (regenerate?.of ?? id) === id) {
    return { id, text: last.text, runId, regenerates: true, request, tokenBudget, trace };
  }
  return (heldMessage(state, regenerate?.of) ?? found.earlier)
    ? refusal("not_last", "Only the session's last message can be answered again.")
    : refusal("unknown_message", "The session has no such message to answer again.");
}

function sizeProblem({ hasStore, turns, line }: SessionState, next: QueuedTurn): Verdict | undefined {
  const limit = `${MAX_SESSION_BYTES / 1e6} MB`;
  const waiting = bytesOf(line) + jsonBytes(next);
  if (waiting > MAX_SESSION_BYTES) {
    return refusal("payload_too_large", `The message and those that wait are over the limit of ${limit}.`);
  }
  if (hasStore || bytesOf(turns) + waiting <= MAX_SESSION_BYTES) return undefined;
  const advice = "All that it has is kept. Give the pipeline a store, such as postgresSessions(), or begin another.";
  return refusal("session_full", `The session would be over the ${limit} that Temporal alone holds. ${advice}`);
}

function refusal(code: string, message: string): Verdict {
  return { error: { code, message } };
}

export function noteVerdict(state: SessionState, ticket: string, verdict: Verdict): void {
  const others = state.verdicts.filter(([each]) => each !== ticket).slice(1 - VERDICTS_KEPT);
  state.verdicts = [...others, [ticket, verdict]];
}

function ticketOf(command: Command): string | undefined {
  if (command.type === "message") return command.message.ticket ?? command.message.id;
  return command.type === "delete" ? command.ticket : undefined;
}

export function receiptOf(state: SessionState, session: string, id: string, ticket = id): Receipt {
  if (state.mailbox.some((command) => ticketOf(command) === ticket)) return { state: "unread" };
  const verdict = state.verdicts.find(([each]) => each === ticket)?.[1];
  if (verdict && "error" in verdict) return { state: "refused", ...verdict };
  const runId = verdict?.runId ?? turnRunId(session, state.epoch, id);
  if (verdict?.dropped) return { state: "dropped", runId };
  const open = state.line.find((turn) => turn.runId === runId);
  if (open) return { state: open.started ? "running" : "waiting", runId };
  const turn = state.turns.findLast((each) => each.runId === runId || each.id === id);
  if (turn) return { state: turn.runId ? "ended" : "dropped", runId };
  return verdict ? { state: "ended", runId } : { state: "unknown" };
}
