import { checkFunction, checkId, refuse } from "../pipeline/checks.js";
import type { Awaitable, Pipeline } from "../pipeline/definition.js";
import { input, optional } from "../pipeline/needs.js";
import { pipeline } from "../pipeline/pipeline.js";
import { stage } from "../pipeline/stage.js";
import { CHAT_STAGE, type SessionStore } from "../protocol/session/turn.js";
import type { TagsContext } from "../protocol/tags.js";
import { chainStages } from "./chain-stages.js";
import { type ChatStage, chatStage } from "./chat-stage.js";
import { type ModelStageOptions, modelStage } from "./model-stage.js";
import { type ChatPatch, withSystem } from "./patch.js";
import { type ChatInput, type ChatRequest, type ChatResponse, chatInputSchema } from "./request.js";
import { responseOf } from "./response.js";
import { decideRoute } from "./router.js";
import { isUnanswered, turnOf } from "./turn.js";

export interface ChatPipelineOptions extends ModelStageOptions {
  version: string;
  /** It becomes the request's first, static, message before any stage runs. */
  system?: string | ((request: ChatRequest, context: TagsContext) => Awaitable<string>);
  /** They run in this order. */
  stages?: readonly ChatStage[];
  /** Where sessions keep their messages. Default: in Temporal, up to 1.5 MB each. */
  store?: SessionStore;
}

/** A stage that answers the turn itself skips the router and the model. */
const UNLESS_ANSWERED = { onError: "fail" } as const;

const SYSTEM_STAGE = "chat:system";
const BUILT_IN_STAGES = ["rules", "cachedTools", "retrieve", "dedupe", "compress", "historyBudget", "alignCache"];

/** A pipeline for one turn of a conversation: the stages in order, then the router, then the model and its tools. */
export function chatPipeline(id: string, options: ChatPipelineOptions): Pipeline<ChatInput, ChatResponse> {
  const { version, system, stages = [], store, ...ofModel } = options;
  const { router } = options;
  check(checkId("chat pipeline", id), options);

  const request = input(chatInputSchema);
  const turn = chainStages(id, request, system ? [systemStage(system), ...stages] : stages);
  const route =
    router &&
    stage("chat:route", {
      needs: turn,
      when: isUnanswered,
      local: router.local ?? false,
      run: (needs, context) => decideRoute(router, turnOf(needs).request, context),
    });
  const reply = modelStage({ turn, route }, ofModel);
  const response = stage(CHAT_STAGE.response, {
    needs: {
      ...turn,
      reply: optional(reply, UNLESS_ANSWERED),
      ...(route && { route: optional(route, UNLESS_ANSWERED) }),
    },
    local: true,
    run: (needs, { reports }) => responseOf(needs, reports.reply),
  });

  const chat = pipeline(id, { version, input: request, output: response });
  // These functions only wrap what users configured, so their source does not show whether a new version changed that.
  for (const each of chat.stages.values()) if (each.kind === "task") each.source = undefined;
  const screensMessages = stages.some(({ name }) => !BUILT_IN_STAGES.includes(name));
  // The plan itself can record a fixed text, which spares every turn an activity before its first word.
  const constant: ChatPatch | undefined = typeof system === "string" ? { system } : undefined;
  const planned = chat.plan.stages.map((each) => (each.id === SYSTEM_STAGE ? { ...each, constant } : each));
  return {
    ...chat,
    plan: { ...chat.plan, stages: planned, answerStage: reply.id },
    sessionStore: store,
    screensMessages,
  };
}

/** As a stage, the text is recorded once for each turn, and is counted and cached like any static message. */
function systemStage(system: NonNullable<ChatPipelineOptions["system"]>): ChatStage {
  return chatStage(SYSTEM_STAGE, async (request, { tags }) =>
    withSystem(request, typeof system === "string" ? system : await system(request, { tags })),
  );
}

function check(where: string, { system = "", stages = [], router, cacheKey, store }: ChatPipelineOptions): void {
  if (typeof system !== "string") checkFunction(where, "system", system);
  for (const method of store === undefined ? [] : (["save", "read", "find", "delete"] as const)) {
    checkFunction(where, `store.${method}`, store?.[method]);
  }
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
