import { isDeepStrictEqual } from "node:util";
import { parseAnswer } from "../../src/models/answer.js";
import type { LlmResponse } from "../../src/models/model.js";
import { checkToolCall, parseJson } from "../../src/models/tool-calls.js";
import type { LlmDefinition } from "../../src/pipeline/definition.js";
import type { Fact, PlannedToolCall } from "../../src/protocol/facts.js";
import type { ToolCall } from "../../src/protocol/transcript.js";
import { UNKNOWN_USAGE } from "../../src/protocol/usage.js";
import { Setback } from "../execution/attempt-failure.js";
import { asJson } from "../execution/values.js";

const MAX_FEEDBACK = 2_000;
const MAX_CALLS = 200;

export type Verdict = { raw: unknown } & ({ ok: true; value: unknown } | { ok: false; error: string });

/** Holds a final answer against the stage's schema and its `check`. */
export async function judgeAnswer(
  stage: LlmDefinition,
  response: LlmResponse<unknown>,
  needs: Record<string, unknown>,
): Promise<Verdict> {
  const verdict = await parse(stage, response);
  if (!verdict.ok) return verdict;
  const objection = await stage.check?.(verdict.value, needs);
  if (objection !== false && (typeof objection !== "string" || objection === "")) return verdict;
  return { ok: false, raw: verdict.raw, error: (objection || "it did not pass the check.").slice(0, MAX_FEEDBACK) };
}

async function parse({ output: schema }: LlmDefinition, response: LlmResponse<unknown>): Promise<Verdict> {
  const { output, rawOutput } = response;
  if (rawOutput !== undefined) return { ok: true, raw: rawOutput, value: output };
  if (!schema) {
    if (typeof output === "string") return { ok: true, raw: output, value: output };
    throw new Setback("no_answer", `the model's "output" must be text when the stage has no schema.`);
  }
  // A model of the user's own may give the value, or the text of its JSON.
  const json = typeof output === "string" ? parseJson(output) : undefined;
  const raw = json === undefined ? output : json;
  return { raw, ...(await parseAnswer(schema, raw)) };
}

export function acceptedFacts(response: LlmResponse<unknown>, raw: unknown, value: unknown, digest: string): Fact[] {
  const { tokenUsage: usage = UNKNOWN_USAGE, rawResponseId: responseId } = response;
  return [
    { type: "answered", usage, responseId, ...(!isDeepStrictEqual(raw, value) && { output: raw }) },
    { type: "ended", status: "completed", value: asJson(value, "output"), digest },
  ];
}

/** The fact for a round that ended in tool calls. Each call is checked here, so a bad one costs no activity. */
export async function toolRoundFact(
  stage: LlmDefinition,
  response: LlmResponse<unknown>,
  round: number,
): Promise<Fact> {
  const { toolCalls = [], text = "", providerState, tokenUsage: usage = UNKNOWN_USAGE } = response;
  if (round >= stage.maxRounds) {
    throw new Setback(
      "max_rounds",
      `the model still called tools in round ${round}. Raise maxRounds if it needs more.`,
    );
  }
  if (toolCalls.length > MAX_CALLS) {
    throw new Setback("too_many_tool_calls", `the model made ${toolCalls.length} calls at once, over ${MAX_CALLS}.`);
  }
  const planCall = async (call: ToolCall): Promise<PlannedToolCall> => {
    const checked = await checkToolCall(stage.tools, call);
    if (!checked.ok) return { ...call, error: checked.error };
    return { ...call, needsApproval: checked.tool.needsApproval(checked.args) || undefined };
  };
  return { type: "called-tools", text, calls: await Promise.all(toolCalls.map(planCall)), providerState, usage };
}
