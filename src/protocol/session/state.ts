// A session's state, and each change to it. The workflow carries the state over when it continues as new.

import type { RerunSource } from "../identity.js";
import { jsonBytes } from "../json.js";
import { MAX_SESSION_BYTES } from "../limits.js";
import type { Failure } from "../result.js";
import type { Tags } from "../tags.js";
import { sumUsage } from "../usage.js";
import {
  type Cut,
  chatDefaults,
  LEFT_OUT_NOTE,
  type SessionMessage,
  type Turn,
  type TurnOutcome,
  withoutProviderState,
} from "./turn.js";
import type { OpenTurn, SentMessage, Setup } from "./wire.js";

/** A signal that the workflow has not acted on. A stop without `runId` is meant for the first turn in line. */
export type Command =
  { type: "message"; message: SentMessage } | { type: "stop"; runId?: string } | { type: "delete"; ticket?: string };

export type Verdict = { error: Failure } | { runId: string; dropped?: boolean };

export interface QueuedTurn extends OpenTurn, Pick<SentMessage, "request" | "tokenBudget" | "trace"> {
  started?: boolean;
}

export interface SessionState extends Setup {
  /** The Temporal run id with which this life of the session began. */
  epoch: string;
  tags?: Tags;
  /** With a store, those before the cut are let go once they are saved. The last one always stays. */
  turns: Turn[];
  /** The turns with a lower number than this are in the store. */
  saved: number;
  cut?: Cut;
  /** The `request` of the last turn, for regenerating it. */
  lastRequest?: SentMessage["request"];
  line: QueuedTurn[];
  mailbox: Command[];
  /** What the latest sendings were told, by their tickets. */
  verdicts: [ticket: string, verdict: Verdict][];
}

export function newSessionState(epoch: string): SessionState {
  return { epoch, turns: [], saved: 0, line: [], mailbox: [], verdicts: [] };
}

/** A turn never changes, and a session's turns are measured for every message. */
const sizes = new WeakMap<object, number>();

export function bytesOf(items: readonly (Turn | QueuedTurn)[]): number {
  return items.reduce((sum, item) => sum + sizes.getOrInsertComputed(item, jsonBytes), 0);
}

function turnsAfter(turns: Turn[], cut: Cut | undefined): Turn[] {
  return turns.filter(({ number }) => number >= (cut?.turn ?? 0));
}

/** Moves the cut on, if what follows it would not fit in `room` bytes. It then leaves room for as much again. */
export function cutToFit(turns: Turn[], cut: Cut | undefined, room: number): Cut | undefined {
  const kept = turnsAfter(turns, cut);
  let bytes = bytesOf(kept);
  if (bytes <= room) return cut;
  let turn = 0;
  for (const each of kept) {
    if (bytes <= (each === kept.at(-1) ? room : room / 2)) break;
    bytes -= bytesOf([each]);
    turn = each.number + 1;
  }
  return { role: "system", content: LEFT_OUT_NOTE, summary: true, ...cut, turn };
}

/** The turns that a workflow must go on holding. */
export function turnsToHold(turns: Turn[], cut: Cut | undefined, saved: number): Turn[] {
  return turns.filter(({ number }, index) => number >= Math.min(saved, cut?.turn ?? 0) || index === turns.length - 1);
}

/** With a store, makes the workflow's own part small enough for the messages in line. */
export function makeRoom(state: SessionState): void {
  if (!state.hasStore) return;
  state.cut = cutToFit(state.turns, state.cut, MAX_SESSION_BYTES - bytesOf(state.line));
  state.turns = turnsToHold(state.turns, state.cut, state.saved);
}

/** The tool rounds of a turn: all that lies between its question and its answer. */
function toolRoundsOf(turn: Turn | undefined): SessionMessage[] {
  return turn?.messages.filter(({ role, toolCalls }) => role === "tool" || toolCalls) ?? [];
}

/** The turn that `next` takes the place of, if it is a regeneration. */
function replacedBy(state: SessionState, next: QueuedTurn): Turn | undefined {
  return next.regenerates ? state.turns.at(-1) : undefined;
}

/** The chat request of the first turn in line. It has every default, so that planning need not record it again. */
export function requestOf(state: SessionState, next: QueuedTurn): Record<string, unknown> {
  const replaced = replacedBy(state, next);
  const earlier = turnsAfter(state.turns, state.cut)
    .filter((turn) => turn !== replaced && !turn.withheld)
    .flatMap(({ number, messages }) => messages.map((message) => ({ ...message, turn: number })));
  return {
    ...chatDefaults(),
    ...(next.request ?? (replaced && state.lastRequest)),
    query: next.text,
    messages: [...(state.cut ? [state.cut] : []), ...earlier.map(withoutProviderState)],
    ...(replaced && { toolRounds: toolRoundsOf(replaced) }),
  };
}

/** A regeneration is the same work again: a call that the model repeats has the key that it had, and no answer is reused. */
export function sourcesOf(state: SessionState, next: QueuedTurn): RerunSource[] | undefined {
  const { runId: workflowId, scope } = replacedBy(state, next) ?? {};
  return workflowId && scope ? [{ workflowId, scope, restart: true }] : undefined;
}

/** Only the last turn can be regenerated, so no other needs what the provider left with its tool calls. */
export function settled(turn: Turn): Turn {
  return { ...turn, messages: turn.messages.map(withoutProviderState) };
}

/** Takes the first turn out of the line, and adds it to the conversation. */
export function recordTurn(state: SessionState, outcome: TurnOutcome, at: number): void {
  const next = state.line.shift();
  if (!next) return;
  for (const [, verdict] of next.started ? [] : state.verdicts) {
    if ("runId" in verdict && verdict.runId === next.runId) verdict.dropped = true;
  }
  if (next.regenerates && !next.started) return;
  const replaced = replacedBy(state, next);
  const last = state.turns.pop();
  if (last && !replaced) state.turns.push(settled(last));
  const number = replaced?.number ?? (last ? last.number + 1 : 0);
  state.turns.push({
    ...outcome,
    number,
    id: next.id,
    runId: next.started ? next.runId : undefined,
    at,
    messages: [{ role: "user", content: next.text }, ...toolRoundsOf(replaced), ...outcome.messages],
    usage: replaced?.usage ? sumUsage([replaced.usage, outcome.usage]) : outcome.usage,
    cut: outcome.cut ?? replaced?.cut,
    // A stop must not be a way past a stage that would have refused the message.
    withheld: (outcome.withheld ?? (replaced ? replaced.withheld : state.screensMessages)) || undefined,
  });
  state.saved = Math.min(state.saved, number);
  state.cut = outcome.cut ?? state.cut;
  if (!replaced || next.request) state.lastRequest = next.request;
}
