import type { FailedFact, ModelFact, Sender } from "../facts.js";
import { toolStep } from "../steps.js";
import { NO_USAGE, sumUsage, type TokenUsage, totalTokens, UNKNOWN_USAGE } from "../usage.js";
import { type RunState, type Scene, type StageState, stepState } from "./run-state.js";

function senderKey(sender: Sender | undefined, step: string): string {
  return `${step} ${sender?.runId} ${sender?.attempt}`;
}

function charge(run: RunState, { report, call }: StageState, usage: TokenUsage): void {
  report.usage = sumUsage([report.usage, usage]);
  call.attemptUsage = sumUsage([call.attemptUsage, usage]);
  run.tokens += totalTokens(usage);
}

/** Marks the stage's open response, if it has a saved one, to be cancelled. */
export function abandonResponse(run: RunState, { plan, call: { open } }: StageState): void {
  if (open?.responseId === undefined || run.orphans.some(({ responseId }) => responseId === open.responseId)) return;
  run.orphans.push({ stage: plan.id, model: open.model, responseId: open.responseId });
}

/** Gives up a request whose end will never be heard of. */
export function dropRequest(run: RunState, stage: StageState): void {
  if (!stage.call.open) return;
  abandonResponse(run, stage);
  charge(run, stage, UNKNOWN_USAGE);
  stage.call.open = undefined;
}

/** The chunks, or the part of one, that lie past what has been seen. After a gap there are none. */
export function unseenChunks(seen: number, offset: number, chunks: string[]): string[] {
  if (offset > seen) return [];
  let skip = seen - offset;
  return chunks.flatMap((chunk) => {
    const rest = chunk.slice(skip);
    skip = Math.max(0, skip - chunk.length);
    return rest ? [rest] : [];
  });
}

/**
 * What an execution that has been replaced can still contribute: the id of its response. That is adopted while
 * its request is the open one, and otherwise only recorded to be cancelled.
 */
export function applyLateFact(scene: Scene, fact: ModelFact): void {
  if (fact.type !== "saved" && fact.type !== "created") return;
  const { run, stage, report } = scene;
  const { open, asked, responseIds } = stage.call;
  const sender = senderKey(report.from, report.step);
  if (open && senderKey(open.from, open.step) === sender) applyModelFact(scene, fact);
  else if (fact.type === "saved" && !responseIds.has(fact.responseId)) {
    responseIds.add(fact.responseId);
    run.orphans.push({ stage: stage.plan.id, model: asked.get(sender) ?? 0, responseId: fact.responseId });
  }
}

export function applyModelFact({ run, stage, report, emit }: Scene, fact: ModelFact): void {
  const { call, plan } = stage;
  const prompts = () => ({ system: call.prompts.system, user: call.prompts.user + call.suffix });
  const announce = (responseId: string) => {
    stage.report.responseId = responseId;
    if (!call.announced) emit({ kind: "stage:llm-response-created", attempt: stage.report.attempts, responseId });
    call.announced = true;
  };

  switch (fact.type) {
    case "requested": {
      const { model, digest } = fact;
      dropRequest(run, stage);
      call.open = { model, digest, offset: 0, step: report.step, from: report.from, runId: report.from?.runId };
      call.asked.set(senderKey(report.from, report.step), model);
      call.prompts = fact.prompts ?? call.prompts;
      call.promptDigest = fact.promptDigest;
      call.suffix = fact.suffix ?? "";
      stage.report.responseId = undefined;
      stage.report.model = plan.kind === "llm" ? plan.models[model] : undefined;
      if (call.inAttempt) return;
      Object.assign(call, { inAttempt: true, announced: false, attemptUsage: undefined });
      emit({ kind: "stage:llm-request", attempt: ++stage.report.attempts, prompts: prompts() });
      return;
    }
    case "saved":
      if (call.open) call.open.responseId = fact.responseId;
      call.responseIds.add(fact.responseId);
      stage.report.responseId = fact.responseId;
      if (run.cancelling) abandonResponse(run, stage);
      return;
    case "created":
      announce(fact.responseId);
      return;
    case "resumed":
      if (call.open?.responseId === undefined) return;
      emit({ kind: "stage:llm-resumed", attempt: stage.report.attempts, responseId: call.open.responseId });
      return;
    case "text":
      if (!call.open) return;
      if (report.from) run.textBatches++;
      for (const delta of unseenChunks(call.open.offset, fact.offset, fact.chunks)) {
        call.open.offset += delta.length;
        emit({ kind: "stage:llm-text-delta", attempt: stage.report.attempts, delta });
      }
      return;
    case "called-tools":
      charge(run, stage, fact.usage);
      call.open = undefined;
      call.rounds++;
      for (const [index, toolCall] of fact.calls.entries()) {
        stepState(run, toolStep(plan.id, call.rounds, index)).toolCall = toolCall;
        const { id: callId, name: tool } = toolCall;
        emit({ kind: "stage:tool-call", round: call.rounds, callId, tool, arguments: toolCall.arguments });
      }
      return;
    case "answered": {
      const { responseId, validationError } = fact;
      charge(run, stage, fact.usage);
      call.open = undefined;
      call.feedback = validationError;
      if (responseId !== undefined) announce(responseId);
      emit({
        kind: "stage:llm-call",
        attempt: stage.report.attempts,
        prompts: prompts(),
        output: "output" in fact ? fact.output : report.facts.find((other) => other.type === "ended")?.value,
        tokenUsage: call.attemptUsage ?? NO_USAGE,
        ...(responseId !== undefined && { rawResponseId: responseId }),
        ...(validationError !== undefined && { validationError }),
      });
    }
  }
}

export function applyModelFailure({ run, stage, step, emit }: Scene, fact: FailedFact): void {
  const { call, report } = stage;
  if (fact.next === "resume") {
    emit({ kind: "stage:warning", code: fact.code, message: fact.message });
    return;
  }
  if (fact.abandoned) abandonResponse(run, stage);
  if (call.open) charge(run, stage, fact.usage ?? (fact.billed ? UNKNOWN_USAGE : NO_USAGE));
  // The stage's own code, such as its prompt, can fail before there is a request.
  if (!call.inAttempt && fact.billed) report.attempts++;
  call.open = undefined;
  call.inAttempt = false;
  if (fact.next === "stop" || run.cancelling) return;
  emit({ kind: "stage:retry", attempt: report.attempts, reason: fact.code });
  if (fact.next !== "fallback") return;
  emit({ kind: "stage:llm-fallback", attempt: report.attempts, model: report.model ?? "" });
  call.fallbacks++;
  Object.assign(step, { failures: 0, billed: 0 });
}
