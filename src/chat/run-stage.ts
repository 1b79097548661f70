import { z } from "zod";
import { describeIssues } from "../models/answer.js";
import { resolvePolicy } from "../pipeline/policy.js";
import { StageError } from "../protocol/stage-error.js";
import { messageOf } from "../protocol/text.js";
import type { ChatStage, ChatStageContext } from "./chat-stage.js";
import { type ChatPatch, diffRequest } from "./patch.js";
import { type ChatRequest, chatRequestSchema } from "./request.js";
import { withTimeLimit } from "./time-limit.js";

const LONGEST_TIMER_MS = 2 ** 31 - 1;

const resultSchema = chatRequestSchema.extend({ answer: z.string().optional(), remember: z.boolean().optional() });

/** Runs a stage on a copy of the request, and returns what it changed. */
export async function runStage(stage: ChatStage, request: ChatRequest, context: ChatStageContext): Promise<ChatPatch> {
  try {
    const copy = chatRequestSchema.parse(request);
    const { answer, remember, ...next } = checkResult(
      copy,
      await (stage.failOpen ? runInTime(stage, copy, context) : stage.run(copy, context)),
    );
    return { ...diffRequest(request, next), ...(answer !== undefined && { answer, ...(remember && { remember }) }) };
  } catch (error) {
    context.signal.throwIfAborted();
    if (stage.failOpen) {
      context.warn("failed_open", messageOf(error));
      return {};
    }
    throw stage.retry || StageError.is(error) ? error : new StageError(messageOf(error), { cause: error });
  }
}

/** Gives up shortly before Temporal would, whose timeout fails the run. */
function runInTime(stage: ChatStage, request: ChatRequest, context: ChatStageContext): Promise<unknown> {
  const { timing } = resolvePolicy(stage.name, stage, stage.local === true ? "local" : "code");
  const timeout = Math.min(timing.startToClose, timing.scheduleToClose, LONGEST_TIMER_MS);
  const ms = Math.ceil(timeout - Math.min(timeout / 5, 5_000));
  return withTimeLimit({ what: "The stage", ms, signal: context.signal }, (signal) =>
    stage.run(request, { ...context, signal }),
  );
}

function checkResult(request: ChatRequest, returned: unknown): z.output<typeof resultSchema> {
  const refuse = (problem: string): StageError => new StageError(problem, { code: "invalid_request" });
  if (returned !== undefined && typeof returned !== "object") {
    throw refuse(`The stage returned a ${typeof returned}. Return the request, { answer }, or nothing.`);
  }
  const result = { ...request, ...returned };
  const parsed = resultSchema.safeParse(result);
  if (parsed.error) throw refuse(`The stage left an invalid request: ${describeIssues(parsed.error, result)}`);
  return parsed.data;
}
