// What a rerun takes from earlier runs of a model stage. Each must have begun with the very same request.
import { isDeepStrictEqual } from "node:util";
import { parseAnswer } from "../../src/models/answer.js";
import { findReaders, firstThatCanRead } from "../../src/models/find-model.js";
import { childPipelines } from "../../src/pipeline/children.js";
import type { LlmDefinition } from "../../src/pipeline/definition.js";
import type { Fact } from "../../src/protocol/facts.js";
import type { SavedResponse } from "../../src/protocol/state/model-call.js";
import { callsOfRound, messagesOfRound } from "../../src/protocol/state/tool-rounds.js";
import type { CallMemory } from "../../src/protocol/steps.js";
import { NO_USAGE } from "../../src/protocol/usage.js";
import { digestOf } from "../execution/digest.js";
import { asJson } from "../execution/values.js";
import { type EarlierStage, earlierStages, rawAnswerOf, reusedEnding } from "../reuse/earlier-stages.js";
import { canUndo } from "../reuse/undone-work.js";
import type { StepContext } from "../worker-state.js";
import type { ModelChoice } from "./choose-model.js";
import { applyCheck, planCall } from "./judge.js";
import type { Draft } from "./request.js";
import { keyOfCall } from "./tool-keys.js";

/** A model round that is about to begin. */
export interface Round {
  context: StepContext;
  stage: LlmDefinition;
  choice: ModelChoice;
  draft: Draft;
}

/** `facts` end the round at no cost. `response` was paid for and never read, and the round can attach to it. */
export type Reusable = { facts: Fact[] } | { response: SavedResponse };

export async function findReusable(round: Round, memory: CallMemory): Promise<Reusable | undefined> {
  const seen = new Set<string>();
  for await (const earlier of earlierStages(round.context)) {
    if (!earlier.reusable) break;
    if (!beganAlike(round, earlier)) continue;
    const facts =
      (isTimeForAnswer(round, earlier, memory) && (await reuseAnswer(round, earlier))) ||
      (await reuseToolRound(round, earlier, memory));
    if (facts) return { facts };
    const { unread, responseIds } = earlier.stage.call;
    // A newer run that has read the response has also judged it.
    if (unread && !seen.has(unread.responseId) && (await isWorthReading(round, unread))) return { response: unread };
    for (const id of responseIds) seen.add(id);
  }
  return undefined;
}

/** The request must be the same, and so must the model: today's first choice, or a fallback from that same choice. */
function beganAlike(
  { context, stage, choice, draft }: Round,
  { stage: { basis, report, ended } }: EarlierStage,
): boolean {
  if (!basis.opening) return false;
  const { firstChoice, digest, settings } = basis.opening;
  const today = draft.opening(firstChoice);
  const sameModel =
    firstChoice === choice.firstChoice ? choice.includes(report.model) : report.model === choice.firstChoice;
  // Format 1 recorded no settings, and the needs that tools were given only if the stage completed.
  const sameNeeds = stage.tools.length === 0 || (ended?.digest ?? context.needsDigest) === context.needsDigest;
  return sameModel && digest === today.digest && (settings === undefined ? sameNeeds : settings === today.settings);
}

/**
 * A result that rests on work which can be undone is not taken whole. Its rounds are gone through again, and each such
 * child reuses what still stands, and tells this run how to undo it.
 */
function isTimeForAnswer({ context, stage }: Round, earlier: EarlierStage, { round }: CallMemory): boolean {
  if (!childPipelines(stage).some(canUndo)) return round === 1;
  return round === earlier.stage.call.rounds.length + 1 && wentAlike(context, earlier, round);
}

/** Whether the rounds before this one had the same turns and results. */
function wentAlike({ input }: StepContext, { run, stage }: EarlierStage, round: number): boolean {
  const before = stage.call.rounds.slice(0, round - 1).flatMap((_, at) => messagesOfRound(run.state, stage, at + 1));
  return digestOf(before) === digestOf(input.transcript ?? []);
}

/** The earlier stage's final answer, if it passes today's schema and `check`. */
async function reuseAnswer({ context, stage }: Round, { stage: earlier }: EarlierStage): Promise<Fact[] | undefined> {
  if (earlier.ended?.status !== "completed") return undefined;
  const raw = rawAnswerOf(earlier);
  if (!stage.output && typeof raw !== "string") return undefined;
  const parsed = stage.output ? await parseAnswer(stage.output, raw) : ({ ok: true, value: raw } as const);
  const answer = await applyCheck(stage, { raw, ...parsed }, context.input.needs);
  if (!answer.ok) return undefined;
  // What `finish` made holds the tool rounds, which a run that reused them does not have.
  const value = stage.finish ? earlier.ended.value : asJson(answer.value, "output");
  const basis = { opening: earlier.basis.opening, ...(!isDeepStrictEqual(raw, value) && { raw }) };
  return [reusedEnding(context, earlier, value, basis)];
}

/** The same round of the earlier stage, if all before it went alike. Its finished calls come with their results. */
async function reuseToolRound(
  { context, stage, draft, choice }: Round,
  found: EarlierStage,
  memory: CallMemory,
): Promise<Fact[] | undefined> {
  const { run, stage: earlier } = found;
  const { round } = memory;
  const turn = earlier.call.rounds[round - 1];
  if (!turn || round >= stage.maxRounds || !wentAlike(context, found, round)) return undefined;

  const calls = await Promise.all(
    callsOfRound(run.state, earlier, round).map(({ step, call, state }) => {
      const same = {
        id: call.id,
        name: call.name,
        arguments: call.arguments,
        key: keyOfCall(call, run.start.origin, step),
      };
      const done = state?.toolResult;
      if (!done || done.afterAbort) return planCall(context, stage, same);
      const { subAgent } = stage.tools.find(({ name }) => name === call.name) ?? {};
      // It was allowed to run then, and like any answer of a person's, that stands.
      if (call.child && !done.isError && canUndo(subAgent?.pipeline)) return { ...same, child: call.child };
      return { ...same, earlier: { result: done.result, attachments: done.attachments, isError: done.isError } };
    }),
  );
  const usage = { ...NO_USAGE, simulated: earlier.report.usage?.simulated };
  return [
    ...draft.conversationFacts(draft.opening(choice.firstChoice), memory, context.worker.payloadLimit),
    { ...turn, calls, usage, reusedFrom: earlier.report.model },
  ];
}

async function isWorthReading(
  { context, stage, choice, draft }: Round,
  { request, responseId }: SavedResponse,
): Promise<boolean> {
  if (request.digest !== draft.digest(request.model.name)) return false;
  const readers = findReaders(stage.models, request.model, choice.picked);
  return (await firstThatCanRead(readers, responseId, { tags: context.execution.args.tags })) !== undefined;
}
