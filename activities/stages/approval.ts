import { isDeepStrictEqual } from "node:util";
import { parseAnswer } from "../../src/models/answer.js";
import type { ApprovalDefinition } from "../../src/pipeline/definition.js";
import { canonicalJson } from "../../src/protocol/canonical-json.js";
import type { Fact } from "../../src/protocol/facts.js";
import { isFormat1 } from "../../src/protocol/state/run-state.js";
import { asJson } from "../execution/values.js";
import { newAsking } from "../reuse/asking.js";
import { completedFromSameNeeds, rawAnswerOf, reusedEnding } from "../reuse/earlier-stages.js";
import type { StepContext } from "../worker-state.js";
import { judgeValue } from "./judge-value.js";

/** Words the stage's question or, when the step brings an answer, holds that against the stage's schema. */
export async function askOrJudge(context: StepContext, stage: ApprovalDefinition): Promise<Fact[]> {
  const { answer } = context.execution.args;
  if (answer) return judgeValue(context, stage.answer, answer.value);
  const question = asJson(await stage.question(context.input.needs), "question");
  const reused = await reuseAnswer(context, stage, question);
  if (reused) return [reused];
  return [{ type: "asked", approvalId: stage.id, ...(await newAsking(context, question)), question }];
}

/** A person is not asked again what they have answered: the same question, about the same needs. */
async function reuseAnswer(
  context: StepContext,
  stage: ApprovalDefinition,
  question: unknown,
): Promise<Fact | undefined> {
  for await (const { source, run, stage: earlier } of completedFromSameNeeds(context)) {
    const { basis } = earlier;
    if (source.otherInput || !("question" in basis) || canonicalJson(basis.question) !== canonicalJson(question))
      continue;
    const raw = rawAnswerOf(earlier);
    const parsed = await parseAnswer(stage.answer, raw);
    // Format 1 kept only the parsed answer, and a transform must not be applied to that a second time.
    if (isFormat1(run.state) && !("raw" in basis) && !(parsed.ok && isDeepStrictEqual(parsed.value, raw))) continue;
    if (!parsed.ok) continue;
    const value = asJson(parsed.value, "answer");
    return reusedEnding(context, earlier, value, { question, ...(!isDeepStrictEqual(raw, value) && { raw }) });
  }
  return undefined;
}
