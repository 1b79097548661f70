import { z } from "zod";
import { describeIssues } from "../models/answer.js";
import { StageError } from "../pipeline/stage-error.js";
import { type ChatStage, type ChatStageContext, reasonOf } from "./chat-stage.js";
import { type ChatPatch, diffRequest } from "./patch.js";
import { type ChatRequest, chatRequestSchema } from "./request.js";

const resultSchema = chatRequestSchema.extend({ answer: z.string().optional() });

/** Runs a stage on a copy of the request, and returns what it changed. */
export async function runStage(stage: ChatStage, request: ChatRequest, context: ChatStageContext): Promise<ChatPatch> {
  try {
    const copy = chatRequestSchema.parse(request);
    const { answer, ...next } = checkResult(copy, await stage.run(copy, context));
    return { ...diffRequest(request, next), ...(answer !== undefined && { answer }) };
  } catch (error) {
    context.signal.throwIfAborted();
    if (stage.failOpen) {
      context.warn("failed_open", reasonOf(error));
      return {};
    }
    throw stage.retry || StageError.is(error) ? error : new StageError(reasonOf(error), { cause: error });
  }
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
