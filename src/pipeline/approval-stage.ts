import type { Duration } from "@temporalio/common";
import type { z } from "zod";
import type { MustBeJson, Returned } from "../protocol/json.js";
import { checkSchema, refuse } from "./checks.js";
import type { ApprovalDefinition, Awaitable, Needs, Stage } from "./definition.js";
import type { NoNeeds, Values } from "./needs.js";
import { resolvePolicy, toMs } from "./policy.js";
import { checkStage, type Skippable, type StageOptions } from "./stage-options.js";

export interface ApprovalOptions<N, When, Answer> extends StageOptions<N, When> {
  /** What the person is shown: text, or any JSON. */
  question: string | ((needs: Values<N>) => unknown);
  /** An answer that it rejects is reported, and the stage goes on waiting. */
  answer: z.ZodType<Answer>;
  /** After this the stage fails with `approval_timeout`. Default: no limit. */
  timeout?: Duration;
}

/** Waits for a person, holding no worker meanwhile. Its result is the answer. */
export function approvalStage<Answer, N extends Needs = NoNeeds, When extends Awaitable<boolean> = never>(
  id: string,
  options: ApprovalOptions<N, When, Answer> & MustBeJson<Answer>,
): Stage<Returned<Answer>, Skippable<N, When>> {
  const { where, needs } = checkStage(id, options, ["question", "answer", "timeout"]);
  const { when, question, answer, timeout } = options;
  if (!["string", "function"].includes(typeof question)) refuse(where, `"question" must be text or a function.`);
  checkSchema(where, "answer", answer);
  const definition: ApprovalDefinition = {
    kind: "approval",
    id,
    needs,
    when,
    question: typeof question === "string" ? () => question : question,
    answer,
    timeoutMs: timeout === undefined ? undefined : toMs(where, "timeout", timeout),
    policy: resolvePolicy(where, options, "code"),
  };
  return { kind: "stage", id, definition };
}
