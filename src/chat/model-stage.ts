import type { Model } from "../models/model.js";
import type { LlmDefinition, ModelSettings, Stage } from "../pipeline/definition.js";
import { llmStage } from "../pipeline/llm-stage.js";
import type { PolicyOptions } from "../pipeline/policy.js";
import type { ToolsOption } from "../pipeline/tools-option.js";
import { CHAT_STAGE } from "../protocol/session/turn.js";
import type { Message } from "../protocol/transcript.js";
import { promptOf } from "./prompt.js";
import type { ChatMessage, ChatRequest } from "./request.js";
import type { Route, Router } from "./router.js";
import { isUnanswered, type TurnNeeds, type TurnValues, turnOf } from "./turn.js";

/** The `needs` of a chat pipeline's tools. */
export type ChatNeeds = { request: ChatRequest };

/** The model settings, `retry` and the timeouts apply to the model call. */
export interface ModelStageOptions extends ModelSettings, PolicyOptions {
  /** Answers unless the router picks another, and is then its fallback. With a list, the rest are fallbacks too. */
  model: Model | readonly Model[];
  router?: Router;
  /** What the model may call, as in an `llmStage`. Their `needs` hold the request as the stages left it. */
  tools?: ToolsOption<ChatNeeds>;
  /** Helps the provider send a conversation's turns to one cache. */
  cacheKey?: (request: ChatRequest) => string | undefined;
  /** How many requests that may have been billed one answer can take. Default 3. */
  maxAttempts?: number;
  /** How many times a turn may ask the model. Default 20. */
  maxRounds?: number;
}

/** The model's answer, with the tool rounds that led to it if there were any. */
export type Reply = string | { content: string; toolRounds: ChatMessage[] };

/** The stage that asks the model, and runs the tools that it calls. */
export function modelStage(
  { turn, route }: { turn: TurnNeeds; route?: Stage<Route> },
  { model, router, cacheKey, tools, ...settings }: ModelStageOptions,
): Stage<Reply> {
  const defaults = [model].flat();
  const asking = llmStage(CHAT_STAGE.model, {
    ...settings,
    needs: { ...turn, ...(route && { route }) },
    when: isUnanswered,
    model: {
      among: [...new Set([...defaults, ...(router?.models ?? [])])],
      pick: ({ route }) => {
        const routed = route?.index !== undefined && router?.models[route.index];
        return routed ? [...new Set([routed, ...defaults])] : defaults;
      },
    },
    messages: (needs) => promptOf(turnOf(needs).request),
    cacheKey: cacheKey && ((needs) => cacheKey(turnOf(needs).request)),
    tools,
  });
  const ofChat: Partial<LlmDefinition> = {
    messagesFromNeeds: true,
    toolNeeds: (needs: TurnValues): ChatNeeds => ({ request: turnOf(needs).request }),
    finish: (content: string, toolRounds: Message[]) => (toolRounds.length > 0 ? { content, toolRounds } : content),
  };
  Object.assign(asking.definition, ofChat);
  return asking;
}
