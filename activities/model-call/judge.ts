import { isDeepStrictEqual } from "node:util";
import { parseJson, type ValidatedAnswer, validateAnswer } from "../../src/models/answer.js";
import type { LlmResponse } from "../../src/models/model.js";
import type { ModelError } from "../../src/models/model-error.js";
import { checkToolCall } from "../../src/models/tool-calls.js";
import type { LlmDefinition } from "../../src/pipeline/definition.js";
import type { Fact, PlannedToolCall } from "../../src/protocol/facts.js";
import { clip } from "../../src/protocol/text.js";
import type { ToolCall } from "../../src/protocol/transcript.js";
import { type TokenUsage, UNKNOWN_USAGE } from "../../src/protocol/usage.js";
import { AttemptFailure } from "../execution/attempt-failure.js";
import { Requeue } from "../execution/requeue.js";
import { asJson, refuseTooLarge } from "../execution/values.js";
import { newAsking } from "../reuse/asking.js";
import type { StepContext } from "../worker-state.js";
import { keysOfCalls } from "./tool-keys.js";

const MAX_FEEDBACK = 2_000;
const MAX_CALLS = 200;
/** These lie in the response itself, so reading the same one again would not help a rerun. */
const FAULTS_OF_THE_RESPONSE = new Set(["payload_too_large", "too_many_tool_calls", "no_answer"]);

/** The facts that end a round with this response. It throws if the answer is rejected. */
export async function judgeResponse(
  context: StepContext,
  stage: LlmDefinition,
  response: LlmResponse<unknown>,
  round: number,
): Promise<Fact[]> {
  const { worker, execution, input, needsDigest } = context;
  const { toolCalls = [], tokenUsage: usage = UNKNOWN_USAGE, rawResponseId: responseId } = response;
  const judge = async (): Promise<Fact[] | Rejection> => {
    if (toolCalls.length > 0) {
      const calls = await planRound(context, stage, toolCalls, round);
      return [{ type: "called-tools", text: response.text ?? "", calls, providerState: response.providerState, usage }];
    }
    const answer = await applyCheck(stage, await validateAnswer(stage.output, response), input.needs);
    if (!answer.ok) return { raw: answer.raw, error: answer.error, usage, responseId };
    const value = stage.finish ? stage.finish(answer.value, input.transcript ?? []) : answer.value;
    return [
      { type: "answered", usage, responseId, ...(!isDeepStrictEqual(answer.raw, value) && { output: answer.raw }) },
      { type: "ended", status: "completed", value: asJson(value, "output"), digest: needsDigest },
    ];
  };

  let verdict: Fact[] | Rejection;
  try {
    verdict = await execution.untilStopped(judge());
    if (Array.isArray(verdict)) refuseTooLarge(verdict, "the answer", worker.payloadLimit);
  } catch (error) {
    if (execution.stopped || error instanceof Requeue) throw error;
    // The answer has been paid for, and a fault in what handles it is no reason to pay for another.
    const failure = AttemptFailure.from(error);
    throw failure.with({ retryable: false, usage, unjudged: !FAULTS_OF_THE_RESPONSE.has(failure.code) });
  }
  if (Array.isArray(verdict)) return verdict;
  throw rejectionFailure(verdict, worker.payloadLimit);
}

/** Holds an answer that its schema accepts against the stage's `check`. */
export async function applyCheck(
  stage: LlmDefinition,
  answer: ValidatedAnswer,
  needs: Record<string, unknown>,
): Promise<ValidatedAnswer> {
  if (!answer.ok) return answer;
  const objection = await stage.check?.(answer.value, needs);
  if (objection !== false && (typeof objection !== "string" || objection === "")) return answer;
  return { ok: false, raw: answer.raw, error: clip(objection || "it did not pass the check.", MAX_FEEDBACK) };
}

interface Rejection {
  raw: unknown;
  error: string;
  usage: TokenUsage;
  responseId?: string;
}

/** A built-in model holds the answer against the schema itself, and reports a rejection as an error. */
export function rejectedByModel(error: ModelError, payloadLimit: number): AttemptFailure {
  const { rawOutput, text, message, tokenUsage: usage = UNKNOWN_USAGE, responseId } = error;
  return rejectionFailure({ raw: rawOutput ?? text, error: message, usage, responseId }, payloadLimit);
}

function rejectionFailure({ raw, error, usage, responseId }: Rejection, payloadLimit: number): AttemptFailure {
  refuseTooLarge(raw, "the rejected answer", payloadLimit / 2);
  const answer: Fact = { type: "answered", output: raw ?? null, usage, responseId, validationError: error };
  return new AttemptFailure("schema_validation", error, { retryable: true, answer });
}

async function planRound(
  context: StepContext,
  stage: LlmDefinition,
  calls: ToolCall[],
  round: number,
): Promise<PlannedToolCall[]> {
  if (round >= stage.maxRounds) {
    const message = `the model still called tools in round ${round}. Raise maxRounds if it needs more.`;
    throw new AttemptFailure("max_rounds", message);
  }
  if (calls.length > MAX_CALLS) {
    throw new AttemptFailure("too_many_tool_calls", `the model made ${calls.length} calls at once, over ${MAX_CALLS}.`);
  }
  const keys = await keysOfCalls(context, calls);
  return Promise.all(calls.map((call, index) => planCall(context, stage, { ...call, key: keys[index] })));
}

/** Checks a call and says whether a person must approve it. A bad call then costs no activity. */
export async function planCall(
  context: StepContext,
  stage: LlmDefinition,
  { id, name, arguments: args, key }: PlannedToolCall,
): Promise<PlannedToolCall> {
  const call = { id, name, arguments: args, key };
  const checked = await checkToolCall(stage.tools, call);
  if (!checked.ok) return { ...call, error: checked.error };
  const { tool } = checked;
  // The child parses its input itself, and a transform must not be applied twice.
  const child = tool.subAgent && { input: tool.subAgent.inputOf(parseJson(args)) };
  const planned = { ...call, child, mcp: tool.mcp };
  if (!tool.needsApproval(checked.args, { tags: context.execution.tags })) return planned;
  return { ...planned, needsApproval: true, asking: await newAsking(context, call) };
}
