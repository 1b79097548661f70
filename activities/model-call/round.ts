import type { LlmResponse, Model } from "../../src/models/model.js";
import { ModelError } from "../../src/models/model-error.js";
import type { LlmDefinition } from "../../src/pipeline/definition.js";
import type { Fact } from "../../src/protocol/facts.js";
import type { StepInput } from "../../src/protocol/steps.js";
import { type TokenUsage, UNKNOWN_USAGE } from "../../src/protocol/usage.js";
import { type Limits, Setback } from "../execution/attempt-failure.js";
import { digestOf, type Execution } from "../execution/execution.js";
import { RunUnreachable, runOf } from "../execution/outbox.js";
import { crashesBefore } from "../execution/requeue.js";
import { refuseTooLarge } from "../execution/values.js";
import type { Work } from "../stages/index.js";
import { traceModelCall } from "../telemetry.js";
import type { WorkerState } from "../worker-state.js";
import { acceptedFacts, judgeAnswer, toolRoundFact } from "./judge.js";
import { draftRequest, retrySuffix } from "./request.js";
import { type Call, callModel, openRequest } from "./stream.js";

/** Far more than deploys and accidents cause in one round. Each costs a heartbeat timeout and no tokens. */
const MAX_CRASHES = 25;

/** The stage's models for this run, as positions in its list, from the first that has not been given up. */
function modelsLeft(stage: LlmDefinition, { needs }: StepInput, fallbacks: number): number[] {
  const picked = [stage.pick(needs)].flat().map((model) => stage.models.indexOf(model));
  if (picked.length === 0 || picked.includes(-1)) {
    throw new Setback("invalid_request", `"model.pick" must return models that are in "model.among".`);
  }
  return picked.slice(Math.min(fallbacks, picked.length - 1));
}

/** One round of a model stage: attaches to the response that is open, or makes a request, and judges the answer. */
export async function runModelRound(work: Work, stage: LlmDefinition, limits: Limits): Promise<Fact[]> {
  const { worker, execution, input, digest } = work;
  const call = await prepareCall(work, stage, limits).catch((error: unknown) => {
    if (!execution.memory.open?.responseId || execution.stopped || error instanceof RunUnreachable) throw error;
    // The stage's own code failed on the way to a resume. That is no reason to give up a response that is paid for.
    const { code, message, details } = Setback.from(error);
    throw new Setback(code, message, { ...details, stillRunning: !details.abandoned });
  });
  const { slots, pacer, payloadLimit } = worker;
  const release = "resume" in call.start ? slots.occupy(call.model) : await queue(worker, execution, call.model);

  const reject = (output: unknown, validationError: string, usage: TokenUsage, responseId?: string): Setback => {
    refuseTooLarge(output, "the rejected answer", payloadLimit / 2);
    const answer: Fact = { type: "answered", output: output ?? null, usage, responseId, validationError };
    return new Setback("schema_validation", validationError, { retryable: true, answer });
  };

  let response: LlmResponse<unknown>;
  try {
    execution.limitTo(stage.policy.timing.startToClose);
    response = await traceModelCall(call, () => callModel(execution, pacer, call));
  } catch (error) {
    if (!ModelError.is(error) || error.code !== "schema_validation") throw error;
    throw reject(error.rawOutput ?? error.text, error.message, error.tokenUsage ?? UNKNOWN_USAGE, error.responseId);
  } finally {
    release();
  }

  const usage = response.tokenUsage ?? UNKNOWN_USAGE;
  let objection: { raw: unknown; error: string };
  try {
    const round = 1 + (input.transcript ?? []).filter(({ role }) => role === "assistant").length;
    const fit = (facts: Fact[]): Fact[] => {
      refuseTooLarge(facts, "the answer", payloadLimit);
      return facts;
    };
    if (response.toolCalls?.length) return fit([await toolRoundFact(stage, response, round)]);
    const verdict = await execution.race(judgeAnswer(stage, response, input.needs));
    if (verdict.ok) return fit(acceptedFacts(response, verdict.raw, verdict.value, digest));
    objection = verdict;
  } catch (error) {
    if (execution.stopped) throw error;
    // The answer has been paid for, and a fault in what handles it is no reason to pay for another.
    const { code, message, details } = Setback.from(error);
    throw new Setback(code, message, { ...details, retryable: false, usage });
  }
  throw reject(objection.raw, objection.error, usage, response.rawResponseId);
}

async function prepareCall({ worker, execution, input }: Work, stage: LlmDefinition, limits: Limits): Promise<Call> {
  if (crashesBefore(execution.context) >= MAX_CRASHES) {
    const message = `its worker died or stopped heartbeating ${MAX_CRASHES} times. If the stage's own code blocks the event loop, raise heartbeatTimeout.`;
    throw new Setback("interrupted", message, { abandoned: true });
  }
  const open = await openRequest(execution, stage.models);
  const { memory, context } = execution;
  const { workflowId, runId } = runOf(context);
  const left = modelsLeft(stage, input, memory.fallbacks);
  limits.hasFallback = left.length > 1;
  const index = open?.model ?? left[0] ?? 0;
  const model = stage.models[index];
  const draft = await execution.race(draftRequest(stage, input));
  const suffix = retrySuffix(memory.feedback);
  const request = draft.withSuffix(suffix);
  const digest = digestOf([model?.name, draft.identity]);

  if (open || !model) {
    // Within one run the open response is the answer, even if the prompt comes out differently now. After a reset
    // it is only if the request is still the same: a reset is how people apply a fix.
    const current = open?.runId === runId || open?.digest === digest;
    if (open?.responseId && model?.background && current) return { model, request, start: { resume: open } };
    const why = current ? "its worker was lost before the response could be saved." : "the run was reset.";
    throw new Setback("interrupted", why, { retryable: true, billed: current, abandoned: true, usage: UNKNOWN_USAGE });
  }

  const promptDigest = digestOf(draft.prompts);
  const prompts = promptDigest === memory.promptDigest ? undefined : draft.prompts;
  refuseTooLarge(prompts, "the prompt", worker.payloadLimit);
  const metadata = { restage_run: workflowId, restage_stage: stage.id, restage_attempt: `${memory.attempt}` };
  const requested: Fact = {
    type: "requested",
    model: index,
    digest,
    promptDigest,
    prompts,
    suffix: suffix || undefined,
  };
  return { model, request: { ...request, metadata }, start: { requested } };
}

async function queue({ slots }: WorkerState, execution: Execution, model: Model): Promise<() => void> {
  const began = Date.now();
  const release = await slots.acquire(model, execution.signal);
  try {
    // The budget may have been spent by the calls that this one waited for.
    if (execution.args.budgeted && Date.now() - began > 50) await execution.recall();
    if (execution.memory.overBudget) {
      throw new Setback("budget_exceeded", "the run's token budget is spent, so no new call was made.", {
        billed: false,
      });
    }
    return release;
  } catch (error) {
    release();
    throw error;
  }
}
