// Drives the state machine in src/protocol/state/model-call.ts: it looks at the situation, and does what that says.
import { setTimeout as sleep } from "node:timers/promises";
import type { Model } from "../../src/models/model.js";
import { ModelError } from "../../src/models/model-error.js";
import type { LlmDefinition } from "../../src/pipeline/definition.js";
import type { Fact } from "../../src/protocol/facts.js";
import type { ModelRef } from "../../src/protocol/identity.js";
import { nextAction } from "../../src/protocol/state/model-call.js";
import { AttemptFailure } from "../execution/attempt-failure.js";
import { runOf } from "../execution/outbox.js";
import { DRAIN_MS } from "../execution/own-code.js";
import { refuseLostResult } from "../execution/refusals.js";
import { crashesBefore, Requeue } from "../execution/requeue.js";
import { traceModelCall } from "../telemetry.js";
import type { StepContext } from "../worker-state.js";
import { type Admission, admit, admitResume, lessBusyModel } from "./admit.js";
import { ModelChoice } from "./choose-model.js";
import { giveUp, passOn, waitForKey } from "./give-up.js";
import type { CallJournal } from "./journal.js";
import { judgeResponse, rejectedByModel } from "./judge.js";
import { withOfferedTools } from "./offer.js";
import type { OpenCall } from "./open-call.js";
import { Draft } from "./request.js";
import { nameToResumeUnder } from "./resume-request.js";
import { findReusable, type Round } from "./reuse-round.js";
import { type ModelCall, streamResponse } from "./stream.js";
import { survey } from "./survey.js";

const ID_POLL_MS = 500;

/** One round of a model stage: gets a response, by attaching to the open one or by a request, and judges it. */
export async function runModelRound(
  context: StepContext,
  stage: LlmDefinition,
  { journal, early }: OpenCall,
): Promise<Fact[]> {
  const { execution } = context;
  const round = await prepareRound(context, stage, journal);
  const reused = await reuseEarlierWork(round, journal);
  if (reused) return reused;

  for (let heard = { signs: 0, at: Date.now() }; ;) {
    const { phase } = journal.memory;
    if (phase.name === "sent" && phase.signsOfLife !== heard.signs)
      heard = { signs: phase.signsOfLife, at: Date.now() };
    const { situation, reader } = await survey(round, journal, Date.now() - heard.at);
    const action = nextAction(phase, situation);
    switch (action.name) {
      case "request":
        return request(round, journal);
      case "attach":
        // The machine attaches only where there is a reader.
        return attach(round, { journal, early }, reader as Model, action);
      case "wait-for-id":
        await sleep(ID_POLL_MS, undefined, { signal: execution.signal });
        await journal.refresh();
        break;
      case "pass-on":
        return passOn(execution);
      case "give-up":
        if (phase.name !== "idle") aimAt(round, journal, phase.request.model);
        throw giveUp(action.reason);
    }
  }
}

async function prepareRound(context: StepContext, defined: LlmDefinition, journal: CallJournal): Promise<Round> {
  const { execution, input } = context;
  const isSaved = journal.memory.phase.name === "saved";
  // Attaching again costs nothing, so the first crash of a saved response is not looked into.
  if (crashesBefore(execution.context) > (isSaved ? 1 : 0)) await refuseLostResult(execution);
  try {
    const stage = await execution.untilStopped(withOfferedTools(context, defined));
    const choice = new ModelChoice(stage, context);
    return {
      context,
      stage,
      choice,
      draft: await execution.untilStopped(Draft.render(stage, input, context.needsDigest)),
    };
  } catch (error) {
    if (!isSaved || execution.stopped) throw error;
    // The stage's own code failed on the way to a resume. That is no reason to give up a response that is paid for.
    throw AttemptFailure.from(error).with({ stillRunning: true });
  }
}

/** In a rerun, ends the round with an earlier run's work, or takes over the response that it left unread. */
async function reuseEarlierWork(round: Round, journal: CallJournal): Promise<Fact[] | undefined> {
  const { context, choice, draft } = round;
  const { execution, worker } = context;
  const { memory } = journal;
  const hasBegun = memory.phase.name !== "idle" || memory.givenUp.length > 0 || execution.memory.billed > 0;
  if (hasBegun || !execution.args.sources) return undefined;
  const found = await execution.untilStopped(findReusable(round, memory));
  if (!found || "facts" in found) return found?.facts;
  const { request, responseId } = found.response;
  const announcement = { model: request.model, firstChoice: choice.firstChoice, payloadLimit: worker.payloadLimit };
  await journal.inherited(draft.facts({ ...announcement, memory, inherited: true }), responseId);
  return undefined;
}

/** Tells the retry decision which model this attempt is with, if there is another to fall back to. */
function aimAt({ context, choice }: Round, journal: CallJournal, model: ModelRef): void {
  const hasFallback = choice.without([...journal.memory.givenUp, model]).length > 0;
  context.execution.retryLimits.fallbackFrom = hasFallback ? model : undefined;
}

async function request(round: Round, journal: CallJournal): Promise<Fact[]> {
  const { context, stage, choice, draft } = round;
  const { execution, worker } = context;
  const { memory } = journal;
  const candidates = stage.previousResponse ? [] : choice.without(memory.givenUp);
  const model = (await lessBusyModel(context, candidates)) ?? choice.next(memory.givenUp);
  const ref = choice.refTo(model);
  aimAt(round, journal, ref);
  if (stage.previousResponse && model.keepsResponses === false) {
    const message = `"previousResponse" cannot be continued by model "${ref.name}", which keeps no responses.`;
    throw new AttemptFailure("invalid_request", message, { billed: false });
  }
  const facts = draft.facts({ model: ref, firstChoice: choice.firstChoice, memory, payloadLimit: worker.payloadLimit });
  const metadata = {
    restage_run: runOf(execution.context).workflowId,
    restage_stage: stage.id,
    restage_attempt: `${execution.memory.attempt}`,
  };
  const call: ModelCall = {
    model,
    madeBy: ref,
    request: { ...draft.request(memory.feedback), metadata, tags: execution.args.tags },
    start: { facts },
  };
  try {
    return await respondAndJudge(round, journal, call, await admit(context, journal, call));
  } catch (error) {
    // The key may have been rotated in mid-answer, and the next execution fetches it anew.
    if (model.currentAccount && !execution.stopped) await waitForKey(execution, error);
    throw error;
  }
}

async function attach(
  round: Round,
  { journal, early }: OpenCall,
  model: Model,
  { response, lengths }: Extract<ReturnType<typeof nextAction>, { name: "attach" }>,
): Promise<Fact[]> {
  const { execution } = round.context;
  const { model: ref, inherited } = response.request;
  aimAt(round, journal, ref);
  const { responseId } = response;
  const request = {
    ...round.draft.request(journal.memory.feedback),
    model: nameToResumeUnder(model, ref),
    tags: execution.args.tags,
  };
  const start = { responseId, lengths, early: early?.responseId === responseId ? early : undefined };
  const call: ModelCall = { model, madeBy: ref, request, start };
  try {
    return await respondAndJudge(round, journal, call, admitResume(round.context, model));
  } catch (error) {
    if (execution.stopped || error instanceof Requeue) throw error;
    await waitForKey(execution, error);
    throw inherited ? AttemptFailure.from(error).with({ billed: false }) : error;
  }
}

async function respondAndJudge(
  round: Round,
  journal: CallJournal,
  call: ModelCall,
  { release, turn }: Admission,
): Promise<Fact[]> {
  const { context, stage } = round;
  context.execution.startTimeout();
  const response = await traceModelCall(call, () => streamResponse(context, journal, call, turn))
    .catch((error: unknown) => {
      const failure = turn?.failed(error) ?? error;
      const isRejection = ModelError.is(error) && error.code === "schema_validation";
      throw isRejection ? rejectedByModel(error, context.worker.payloadLimit) : failure;
    })
    .finally(release);
  if (stage.check && !response.toolCalls?.length) {
    if (call.model.background) context.execution.onShutdownWait(DRAIN_MS);
    await journal.leaveLease();
  }
  const facts = await judgeResponse(context, stage, response, journal.memory.round);
  await journal.makeRoomInResult(facts, context.worker.payloadLimit);
  return facts;
}
