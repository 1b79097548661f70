import type { Model } from "../models/model.js";
import { checkFunction, checkId, refuse } from "../pipeline/checks.js";
import type { ModelSettings, Pipeline } from "../pipeline/definition.js";
import { llmStage } from "../pipeline/llm-stage.js";
import { input, optional } from "../pipeline/needs.js";
import { pipeline } from "../pipeline/pipeline.js";
import type { PolicyOptions } from "../pipeline/policy.js";
import { stage } from "../pipeline/stage.js";
import { StageError } from "../protocol/stage-error.js";
import { NO_USAGE } from "../protocol/usage.js";
import type { ChatStage } from "./chat-stage.js";
import { promptOf } from "./prompt.js";
import { type ChatInput, type ChatRequest, type ChatResponse, chatInputSchema } from "./request.js";
import { decideRoute, type Router } from "./router.js";
import { chainStages, type TurnValues, turnOf } from "./turn.js";

/** The model settings, `retry` and the timeouts apply to the model call. */
export interface ChatPipelineOptions extends ModelSettings, PolicyOptions {
  version: string;
  /** Answers unless the router picks another, and is then its fallback. With a list, the rest are fallbacks too. */
  model: Model | readonly Model[];
  /** They run in this order. */
  stages?: readonly ChatStage[];
  router?: Router;
  /** Helps the provider send a conversation's turns to one cache. */
  cacheKey?: (request: ChatRequest) => string | undefined;
  /** How many requests that may have been billed one answer can take. Default 3. */
  maxAttempts?: number;
}

/** A stage that answers the turn itself skips the router and the model. */
const UNLESS_ANSWERED = { onError: "fail" } as const;

/** A pipeline for one turn of a conversation: the stages in order, then the router, then the model. */
export function chatPipeline(id: string, options: ChatPipelineOptions): Pipeline<ChatInput, ChatResponse> {
  const { version, model, stages = [], router, cacheKey, ...settings } = options;
  check(checkId("chat pipeline", id), options);

  const request = input(chatInputSchema);
  const turn = chainStages(id, request, stages);
  const unanswered = (needs: TurnValues): boolean => turnOf(needs).answer === undefined;
  const route =
    router &&
    stage("chat:route", {
      needs: turn,
      when: unanswered,
      local: router.local ?? false,
      run: (needs, context) => decideRoute(router, turnOf(needs).request, context),
    });

  const defaults = [model].flat();
  const reply = llmStage("chat:model", {
    ...settings,
    needs: { ...turn, ...(route && { route }) },
    when: unanswered,
    model: {
      among: [...new Set([...defaults, ...(router?.models ?? [])])],
      pick: ({ route }) => {
        const routed = route?.index !== undefined && router?.models[route.index];
        return routed ? [...new Set([routed, ...defaults])] : defaults;
      },
    },
    messages: (needs) => promptOf(turnOf(needs).request),
    cacheKey: cacheKey && ((needs) => cacheKey(turnOf(needs).request)),
  });

  const response = stage("chat:response", {
    needs: {
      ...turn,
      reply: optional(reply, UNLESS_ANSWERED),
      ...(route && { route: optional(route, UNLESS_ANSWERED) }),
    },
    local: true,
    run: (needs, { reports }): ChatResponse => {
      const { request, answer } = turnOf(needs);
      const metadata = { ...request.metadata, ...needs.route?.metadata };
      if (answer !== undefined) {
        return { content: answer, modelUsed: "short_circuit", shortCircuited: true, usage: NO_USAGE, metadata };
      }
      if (needs.reply === undefined) {
        // Only a plan of format 1 comes here after the model has failed.
        const { message = "The model gave no answer.", code } = reports.reply?.error ?? {};
        throw new StageError(message, { code });
      }
      const { model: modelUsed = "unnamed_client", usage = NO_USAGE, reasoning, citations } = reports.reply ?? {};
      return { content: needs.reply, modelUsed, shortCircuited: false, usage, metadata, reasoning, citations };
    },
  });

  const chat = pipeline(id, { version, input: request, output: response });
  // These functions only wrap what users configured, so their source does not show whether a new version changed that.
  for (const each of chat.stages.values()) if (each.kind === "task") each.source = undefined;
  return { ...chat, plan: { ...chat.plan, answerStage: reply.id } };
}

function check(where: string, { stages = [], router, cacheKey }: ChatPipelineOptions): void {
  if (!Array.isArray(stages)) refuse(where, `"stages" must be a list.`);
  for (const [index, each] of stages.entries()) {
    if (typeof each?.run !== "function") refuse(where, `"stages[${index}]" must be a stage, such as dedupe().`);
    if (each.last && index < stages.length - 1) {
      refuse(where, `${each.name} must be the last stage, because a later one would undo its work.`);
    }
  }
  if (cacheKey !== undefined) checkFunction(where, "cacheKey", cacheKey);
  if (router === undefined) return;
  checkFunction(where, "router.route", router.route);
  if (!Array.isArray(router.models)) refuse(where, `"router.models" must list the models that it may pick.`);
}
