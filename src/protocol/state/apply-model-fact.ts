// What the facts of a model call mean for a stage's report and events. The call's own states are in model-call.ts.
import type { FailedFact, IntentFact, ModelFact, RequestedFact, Sender } from "../facts.js";
import { toolStep } from "../steps.js";
import { NO_USAGE, sumUsage, type TokenUsage, totalTokens, UNKNOWN_USAGE } from "../usage.js";
import { type CallInput, type SavedResponse, transition } from "./model-call.js";
import { applyChunks } from "./reasoning-and-citations.js";
import { type FactContext, isFormat1, type RunState, type StageState, stepState } from "./run-state.js";
import { childField, currentRound } from "./tool-rounds.js";

function executionKey(sender: Sender | undefined, step: string): string {
  return `${step} ${sender?.runId} ${sender?.attempt}`;
}

/** The only place where a call changes its phase. */
function advance(run: RunState, stage: StageState, input: CallInput): void {
  const { phase, abandoned } = transition(stage.call.phase, input);
  stage.call.phase = phase;
  if (abandoned) abandon(run, stage, abandoned, "code" in input && input.code === "response_lost");
}

function abandon(run: RunState, stage: StageState, response: SavedResponse, lost = false): void {
  const { request, responseId } = response;
  stage.call.unread = response;
  if (run.orphans.some((orphan) => orphan.responseId === responseId)) return;
  run.orphans.push({ stage: stage.plan.id, model: request.model, responseId, ...(lost && { lost }) });
}

/** Adds usage to the stage, under the model of the request that is open. */
function charge(run: RunState, { report, call }: StageState, counted: TokenUsage): void {
  const model = call.phase.name === "idle" ? undefined : call.phase.request.model;
  const usage = model?.simulated ? { ...counted, simulated: true } : counted;
  report.usage = sumUsage([report.usage, usage]);
  call.attemptUsage = sumUsage([call.attemptUsage, usage]);
  run.tokens += totalTokens(usage);
  const billed = totalTokens(usage) > 0 || usage.unknown;
  if (!model || !billed || isFormat1(run)) return;
  const before = new Map(Object.entries(report.usageByModel ?? {})).get(model.name);
  report.usageByModel = { ...report.usageByModel, [model.name]: sumUsage([before, usage]) };
}

/** Has the stage's saved response cancelled, without waiting for its execution to hear of the run's cancel. */
export function cancelResponse(run: RunState, stage: StageState): void {
  if (stage.call.phase.name === "saved") abandon(run, stage, stage.call.phase);
}

/** Gives up a request whose end will never be heard of. */
export function dropRequest(run: RunState, stage: StageState): void {
  if (stage.call.phase.name === "idle") return;
  charge(run, stage, UNKNOWN_USAGE);
  advance(run, stage, { type: "dropped" });
}

/**
 * An execution that has been replaced can still contribute the id of its response. The id is adopted while its request
 * is the open one, and otherwise only recorded to be cancelled.
 */
export function applyLateFact(context: FactContext, fact: ModelFact): void {
  const { run, stage, report } = context;
  const { phase, asked, responseIds } = stage.call;
  const sender = executionKey(report.from, report.step);
  if (fact.type === "requested") {
    if (fact.madeBy && !asked.has(sender)) asked.set(sender, fact.madeBy);
  } else if (phase.name !== "idle" && executionKey(phase.request.sender, phase.request.step) === sender) {
    applyModelFact(context, fact);
  } else if (fact.type === "saved" && !responseIds.has(fact.responseId)) {
    responseIds.add(fact.responseId);
    const model = asked.get(sender) ?? { name: "", index: 0 };
    run.orphans.push({ stage: stage.plan.id, model, responseId: fact.responseId });
  }
}

export function applyIntent(context: FactContext, { attempt, facts }: IntentFact): void {
  const { stage, report } = context;
  const from = report.from && { runId: report.from.runId, attempt, sequence: 0 };
  if (stage.call.asked.has(executionKey(from, report.step))) return;
  for (const fact of facts) applyModelFact({ ...context, report: { ...report, from } }, fact);
}

export function applyModelFact(context: FactContext, fact: ModelFact): void {
  const { run, stage, report, emit } = context;
  const { call } = stage;
  const { phase } = call;
  const attempt = stage.report.attempts;

  switch (fact.type) {
    case "requested":
      applyRequest(context, fact);
      return;
    case "conversation":
      call.conversation = fact.conversation;
      stage.basis.opening = fact.opening;
      break;
    case "awaiting-id":
      break;
    case "saved":
      call.responseIds.add(fact.responseId);
      stage.report.responseId = fact.responseId;
      break;
    case "created":
      announce(context, fact.responseId);
      break;
    case "resumed":
      if (phase.name !== "saved" || (fact.responseId ?? phase.responseId) !== phase.responseId) break;
      emit({ kind: "stage:llm-resumed", attempt, responseId: phase.responseId });
      break;
    case "text":
    case "reasoning":
    case "citations":
      applyChunks(context, fact);
      break;
    case "called-tools": {
      const round = currentRound(stage);
      charge(run, stage, fact.usage);
      call.rounds.push(fact);
      if (phase.name !== "idle") call.reasoningOfRounds += phase.lengths.reasoning ?? 0;
      stage.report.model ??= fact.reusedFrom;
      for (const [index, toolCall] of fact.calls.entries()) {
        const step = toolStep(stage.plan.id, round, index);
        stepState(run, step).toolCall = toolCall;
        const { id: callId, name: tool } = toolCall;
        emit({
          kind: "stage:tool-call",
          round,
          callId,
          tool,
          arguments: toolCall.arguments,
          ...childField(step, toolCall),
        });
      }
      break;
    }
    case "answered": {
      const { responseId, validationError } = fact;
      charge(run, stage, fact.usage);
      call.feedback = validationError;
      if (validationError === undefined && "output" in fact) stage.basis.raw = fact.output;
      if (responseId !== undefined) announce(context, responseId);
      emit({
        kind: "stage:llm-call",
        attempt,
        prompts: { system: call.prompts.system, user: call.prompts.user + call.suffix },
        output: "output" in fact ? fact.output : report.facts.find((other) => other.type === "ended")?.value,
        tokenUsage: call.attemptUsage ?? NO_USAGE,
        ...(responseId !== undefined && { rawResponseId: responseId }),
        ...(validationError !== undefined && { validationError }),
      });
      break;
    }
    default:
      // A fact of a later release, or of no release at all.
      fact satisfies never;
      return;
  }
  advance(run, stage, fact);
  if (fact.type === "saved" && run.cancelling) cancelResponse(run, stage);
}

function applyRequest({ run, stage, report, emit }: FactContext, fact: RequestedFact): void {
  const { call, plan } = stage;
  const { digest, inherited } = fact;
  const model = fact.madeBy ?? { index: fact.model, name: (plan.kind === "llm" && plan.models[fact.model]) || "" };
  dropRequest(run, stage);
  advance(run, stage, {
    type: "requested",
    request: { model, digest, inherited, step: report.step, sender: report.from },
  });
  call.asked.set(executionKey(report.from, report.step), model);
  call.prompts = fact.prompts ?? call.prompts;
  call.promptDigest = fact.promptDigest;
  call.suffix = fact.suffix ?? "";
  if (fact.checked && plan.kind === "llm" && plan.checked === false) stage.plan = { ...plan, checked: true };
  // In format 1 the stage's very first request is all there is to go by.
  stage.basis.opening = fact.opening ?? stage.basis.opening ?? { firstChoice: model.name, digest };
  stage.report.responseId = undefined;
  stage.report.model = model.name;
  if (call.inAttempt) return;
  Object.assign(call, { inAttempt: true, announced: false, attemptUsage: undefined });
  Object.assign(call, { reasoning: "", citations: [], reasoningOfRounds: 0 });
  const prompts = { system: call.prompts.system, user: call.prompts.user + call.suffix };
  emit({ kind: "stage:llm-request", attempt: ++stage.report.attempts, prompts });
}

function announce({ stage: { call, report }, emit }: FactContext, responseId: string): void {
  report.responseId = responseId;
  if (!call.announced) emit({ kind: "stage:llm-response-created", attempt: report.attempts, responseId });
  call.announced = true;
}

export function applyModelFailure({ run, stage, step, emit }: FactContext, fact: FailedFact): void {
  const { call, report } = stage;
  if (fact.next === "resume") {
    emit({ kind: "stage:warning", code: fact.code, message: fact.message });
    return;
  }
  if (call.phase.name !== "idle") charge(run, stage, fact.usage ?? (fact.billed ? UNKNOWN_USAGE : NO_USAGE));
  if (call.phase.name === "saved" && fact.unjudged) call.unread = call.phase;
  advance(run, stage, fact);
  // The stage's own code, such as its prompt, can fail before there is a request.
  if (!call.inAttempt && fact.billed) report.attempts++;
  call.inAttempt = false;
  if (fact.next === "stop" || run.cancelling) return;
  emit({ kind: "stage:retry", attempt: report.attempts, reason: fact.code });
  if (fact.next !== "fallback") return;
  const model = fact.model ?? [...call.asked.values()].at(-1) ?? { name: "", index: 0 };
  emit({ kind: "stage:llm-fallback", attempt: report.attempts, model: model.name });
  call.givenUp = [...call.givenUp, model];
  Object.assign(step, { failures: 0, billed: 0 });
}
