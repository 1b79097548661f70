import { isDeepStrictEqual } from "node:util";
import type { z } from "zod";
import { parseAnswer } from "../../src/models/answer.js";
import type { Fact } from "../../src/protocol/facts.js";
import { stageOfStep } from "../../src/protocol/steps.js";
import { asJson } from "../execution/values.js";
import type { StepContext } from "../worker-state.js";

/** Holds a person's answer, or an outside event, against its stage's schema. One that fits ends the stage. */
export async function judgeValue(
  { execution, needsDigest }: StepContext,
  schema: z.ZodType,
  raw: unknown,
): Promise<Fact[]> {
  const { approvalId = stageOfStep(execution.args.step) } = execution.memory;
  const parsed = await parseAnswer(schema, raw);
  if (!parsed.ok) return [{ type: "judged", approvalId, outcome: "invalid", message: parsed.error }];
  const value = asJson(parsed.value, "answer");
  const basis = isDeepStrictEqual(raw, value) ? undefined : { raw };
  return [
    { type: "judged", approvalId, outcome: "accepted" },
    { type: "ended", status: "completed", value, digest: needsDigest, basis },
  ];
}
