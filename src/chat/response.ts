import type { StageReport } from "../protocol/result.js";
import { withoutProviderState } from "../protocol/session/turn.js";
import { StageError } from "../protocol/stage-error.js";
import { NO_USAGE } from "../protocol/usage.js";
import type { Reply } from "./model-stage.js";
import type { ChatMessage, ChatResponse } from "./request.js";
import type { Route } from "./router.js";
import { type TurnValues, turnOf } from "./turn.js";

/** A turn's output. `report` is that of the model's stage. */
export function responseOf(
  needs: TurnValues & { reply?: Reply; route?: Route },
  report: StageReport | undefined,
): ChatResponse {
  const { request, answer, remember } = turnOf(needs);
  const reply = answer ?? needs.reply;
  if (reply === undefined) {
    // Only a plan of format 1 comes here after the model has failed.
    const { message = "The model gave no answer.", code } = report?.error ?? {};
    throw new StageError(message, { code });
  }
  const { content, toolRounds = [] } = typeof reply === "string" ? { content: reply } : reply;
  const { query, toolRounds: earlierRounds = [] } = needs.request;
  const messages: ChatMessage[] = [
    ...(query ? [{ role: "user" as const, content: query }] : []),
    ...[...earlierRounds, ...toolRounds].map(withoutProviderState),
    { role: "assistant", content },
  ];
  const common = { content, messages, metadata: { ...request.metadata, ...needs.route?.metadata } };
  if (answer !== undefined) {
    const added = remember ? messages : [];
    return { ...common, messages: added, modelUsed: "short_circuit", shortCircuited: true, usage: NO_USAGE };
  }
  const { model: modelUsed = "unnamed_client", usage = NO_USAGE, reasoning, citations } = report ?? {};
  return { ...common, modelUsed, shortCircuited: false, usage, reasoning, citations };
}
