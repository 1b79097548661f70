import type { Response, ResponseCreateParams } from "openai/resources/responses/responses";
import { AnswerFeed } from "../answer-feed.js";
import { builtInModel, type ModelOptions } from "../built-in-model.js";
import { type KeyedOptions, withKey } from "../key-function.js";
import type { BackgroundResponses, ModelName, TypedModel } from "../model.js";
import { ModelError } from "../model-error.js";
import { portableRequest } from "../portable/index.js";
import { type Round, type RoundRequest, withoutUnopenedThinking } from "../round.js";
import { AnswerScrubber, hostedToolSecrets, scrubError } from "../secrets.js";
import { createInBackground } from "./background.js";
import { type Connection, connection } from "./connection.js";
import { type FollowOptions, follow, unreadable } from "./follow.js";
import { streamResponse } from "./foreground.js";
import { readResponse } from "./read-response.js";
import { requestBody } from "./request-body.js";
import { ResponsesApi } from "./responses-api.js";
import { originOf } from "./round-state.js";
import { watch } from "./watch.js";

const MODES = {
  "background-stream": { background: true, streams: true },
  stream: { background: false, streams: true },
  poll: { background: true, streams: false },
  sync: { background: false, streams: false },
};

export type OpenAIMode = keyof typeof MODES;

export interface OpenAIOptions extends ModelOptions, KeyedOptions {
  /** Default `background-stream`, the one mode that both streams and survives a crash. */
  mode?: OpenAIMode;
  /**
   * How long a background response may be unreadable before the call fails with `stillRunning`. Default 60,000 ms.
   * A response that gets 404 counts as lost after 40 s, or after this time if that is shorter.
   */
  outageMs?: number;
}

/** A model on OpenAI's Responses API. Making one loads nothing and needs no key. */
export function openai(name: ModelName, options: OpenAIOptions = {}): TypedModel {
  return withKey(options, (settings) => modelOn(connection(settings), name, options));
}

function modelOn(server: Connection, name: ModelName, options: OpenAIOptions): TypedModel {
  const { mode = "background-stream", outageMs = 60_000, concurrency } = options;
  if (!Object.hasOwn(MODES, mode)) {
    throw new TypeError(`Model "${name}": mode must be one of ${Object.keys(MODES).join(", ")}, not "${mode}".`);
  }
  if (!(outageMs >= 0)) throw new TypeError(`Model "${name}": outageMs must be 0 or more, not ${outageMs}.`);
  const { background, streams } = MODES[mode];

  function send(api: ResponsesApi, request: RoundRequest, origin: string): Promise<Response> {
    const { signal, onTextDelta, onReasoningDelta, onCitation, resumeResponseId } = request;
    const reading = { streams, outageMs, signal, onTextDelta, onReasoningDelta, onCitation };
    if (resumeResponseId) return follow(api, resumeResponseId, reading);
    // Hosted tools and providerOptions are open-ended, so the server is what checks the body.
    const { background: _, ...body } = requestBody(request, origin) as ResponseCreateParams;
    if (background) return createInBackground(api, body, request, reading);
    return streams ? streamResponse(api, body, request) : api.create(body, signal);
  }

  async function round(request: RoundRequest): Promise<Round> {
    const { model, maxOutputTokens, resumeResponseId } = request;
    const client = await server.client().catch((error: unknown) => {
      throw resumeResponseId && ModelError.is(error) ? unreadable(error, resumeResponseId) : error;
    });
    const origin = originOf(client.baseURL, model);
    const portable = portableRequest(request, client.baseURL);
    const api = new ResponsesApi(client, model, request.onRateLimits);
    const read = readResponse(await send(api, portable, origin), origin, model);
    if (portable === request) return read;
    // llama.cpp calls a response completed even when the output limit has cut it off.
    const isCut = read.stop === "done" && maxOutputTokens !== undefined && read.tokenUsage?.output === maxOutputTokens;
    return withoutUnopenedThinking(isCut ? { ...read, stop: "length" } : read, request);
  }

  return builtInModel({
    name,
    vendor: "openai",
    concurrency,
    round,
    secrets: server.secrets,
    account: server.account,
    keepsResponses: true,
    background: background ? backgroundResponses(server, name, { streams, outageMs }) : undefined,
  });
}

function backgroundResponses(
  server: Connection,
  name: string,
  { streams, outageMs }: FollowOptions,
): BackgroundResponses {
  const api = async () => new ResponsesApi(await server.client(), name);
  const responses: BackgroundResponses = {
    async cancel(id) {
      try {
        return await (await api()).cancel(id);
      } catch (error) {
        throw scrubError(error, server.secrets());
      }
    },
    async isReadable(id) {
      try {
        const { status } = await (await api()).get(id);
        return status !== "cancelled" && status !== "failed";
      } catch (error) {
        if (ModelError.is(error) && (error.code === "response_lost" || error.code === "authentication")) return false;
        throw scrubError(error, server.secrets());
      }
    },
  };
  if (!streams) return responses;
  return {
    ...responses,
    async watch(id, { signal, hostedTools = [], ...caller }) {
      const reachable = await api().catch(() => undefined);
      if (!reachable) return;
      const scrubber = new AnswerScrubber([...server.secrets(), ...hostedToolSecrets(hostedTools)]);
      const { listeners, end } = new AnswerFeed(caller).round(scrubber);
      if (await watch(reachable, id, { signal, outageMs, ...listeners })) end();
    },
  };
}
