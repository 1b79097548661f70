import type { PlannedToolCall, ToolOutcome } from "../facts.js";
import { childLabel, toolStep } from "../steps.js";
import type { Message } from "../transcript.js";
import type { RunState, StageState, StepState } from "./run-state.js";

export interface RoundCall {
  step: string;
  call: PlannedToolCall;
  state?: StepState;
}

/** The round that a model stage is in, counted from 1. */
export function currentRound({ call }: StageState): number {
  return call.rounds.length + 1;
}

export function callsOfRound(run: RunState, { plan, call }: StageState, round: number): RoundCall[] {
  return (call.rounds[round - 1]?.calls ?? []).map((each, index) => {
    const step = toolStep(plan.id, round, index);
    return { step, call: each, state: run.steps.get(step) };
  });
}

/** A stage's calls that are child runs, in order, each with its label. */
export function childCalls(run: RunState, stageId: string): (RoundCall & { label: string })[] {
  const stage = run.stages.get(stageId);
  return (stage?.call.rounds.flatMap((_, index) => callsOfRound(run, stage, index + 1)) ?? [])
    .filter(({ call }) => call.child)
    .map((each) => ({ ...each, label: childLabel(each.step, each.call.name) }));
}

/** The labels of a stage's children whose calls have this key, newest first. */
export function childrenOfCall(run: RunState, stageId: string, key: string | undefined): string[] {
  const same = childCalls(run, stageId).filter(({ call }) => call.key === key);
  return same.map(({ label }) => label).reverse();
}

/** What the events of a call have if it is a child run. */
export function childField(step: string, call: PlannedToolCall | undefined): { child: string } | undefined {
  return call?.child && { child: childLabel(step, call.name) };
}

/** What one round adds to the conversation: the model's turn, and the result of each call that has one. */
export function messagesOfRound(run: RunState, stage: StageState, round: number): Message[] {
  const turn = stage.call.rounds[round - 1];
  if (!turn) return [];
  const toolCalls = turn.calls.map(({ id, name, arguments: args }) => ({ id, name, arguments: args }));
  const results = callsOfRound(run, stage, round).flatMap(({ call, state }) =>
    state?.toolResult ? [resultMessage(call, state.toolResult)] : [],
  );
  return [{ role: "assistant", content: turn.text, toolCalls, providerState: turn.providerState }, ...results];
}

function resultMessage({ id, name }: PlannedToolCall, { result, attachments, isError }: ToolOutcome): Message {
  return { role: "tool", toolCallId: id, name, content: result, isError, ...(attachments && { attachments }) };
}
