import { hash } from "node:crypto";
import pMap from "p-map";
import { z } from "zod";
import type { FunctionTool, ToolContext } from "../../models/model.js";
import { callTool, checkToolCall, toolErrorText } from "../../models/tool-calls.js";
import { canonicalJson } from "../../protocol/canonical-json.js";
import { StageError } from "../../protocol/stage-error.js";
import { type TagsContext, unlessEmpty } from "../../protocol/tags.js";
import { messageOf } from "../../protocol/text.js";
import { type ChatStage, type ChatStageContext, chatStage } from "../chat-stage.js";
import { checkOptions, functionOption } from "../options.js";
import type { ChatRequest, ChatToolCall, JsonValue } from "../request.js";
import { memoryCache, type ToolCache } from "../stores/tool-cache.js";
import { withTimeLimit } from "../time-limit.js";

export interface CachedToolsOptions {
  tools: readonly FunctionTool[];
  /** How long a result is reused: for every tool, or by name. A tool with no entry, or with 0, always runs. */
  ttlMs: number | Record<string, number>;
  /** Whose result it is. Only equal scopes share; a call with no scope is not cached. Default: all of the run's tags. */
  scope?: (request: ChatRequest, tool: string, context: TagsContext) => JsonValue | undefined;
  /** Default: `memoryCache()`. */
  cache?: ToolCache;
  /** For each call. Default 30,000. */
  timeoutMs?: number;
}

const CACHE_TIMEOUT_MS = 1_000;
const CONCURRENT_CALLS = 8;

/** Runs the request's tool calls that have no result yet. A call that fails is shown to the model as failed. */
export function cachedTools(options: CachedToolsOptions): ChatStage {
  checkCachedToolsOptions(options);
  const { tools, ttlMs, scope, cache = memoryCache(), timeoutMs = 30_000 } = options;
  const ttls = new Map(
    typeof ttlMs === "number" ? tools.map(({ name }) => [name, ttlMs] as const) : Object.entries(ttlMs),
  );
  const inFlight = new Map<string, Promise<string>>();

  async function resultOf(call: ChatToolCall, request: ChatRequest, context: ChatStageContext): Promise<string> {
    const { name, args = {} } = call;
    const { tags } = context;
    const run = (signal?: AbortSignal): Promise<string> =>
      withTimeLimit({ what: "it", ms: timeoutMs, signal }, (limited) =>
        checkAndCall(tools, call, { signal: limited, tags, idempotencyKey: context.idempotencyKey }),
      );
    const ttl = ttls.get(name);
    const owner = scope ? await scope(request, name, { tags }) : (unlessEmpty(tags) ?? "everyone");
    if (!ttl || owner === undefined || owner === null || owner === "") return run(context.signal);

    const key = hash("sha256", canonicalJson([context.pipelineId, owner, name, args]));
    let result = inFlight.get(key);
    if (!result) {
      // Other turns may come to wait for this call, so cancelling this turn does not stop it.
      result = readThrough(cache, { key, ttl, warn: context.warn }, run).finally(() => inFlight.delete(key));
      inFlight.set(key, result);
    }
    return result;
  }

  return chatStage(
    "cachedTools",
    async (request, context) => {
      const keys = keysOfCalls(request.toolCalls, context);
      const resolve = async (call: ChatToolCall, index: number): Promise<void> => {
        if (call.result !== undefined) return;
        try {
          call.result = await resultOf(call, request, { ...context, idempotencyKey: keys[index] as string });
        } catch (error) {
          context.signal.throwIfAborted();
          context.warn("failed_open", `Tool "${call.name}" failed: ${messageOf(error)}`);
          call.result = toolErrorText(error);
          call.isError = true;
        }
      };
      await pMap(request.toolCalls, resolve, { concurrency: CONCURRENT_CALLS });
    },
    { local: ({ toolCalls }) => toolCalls.every(({ result }) => result !== undefined), failOpen: true },
  );
}

/** One idempotency key for each call, made from its tool, its arguments, and which such call it is. */
function keysOfCalls(calls: ChatToolCall[], { idempotencyKey, begunInFormat1 }: ChatStageContext): string[] {
  if (begunInFormat1) return calls.map((_, index) => `${idempotencyKey}:${index}`);
  const copies = new Map<string, number>();
  return calls.map(({ name, args = {} }) => {
    const signature = canonicalJson([name, args]);
    const copy = copies.get(signature) ?? 0;
    copies.set(signature, copy + 1);
    return hash("sha256", canonicalJson([idempotencyKey, signature, copy])).slice(0, 32);
  });
}

function checkCachedToolsOptions(options: CachedToolsOptions): void {
  const tools = z
    .array(z.object({ name: z.string(), run: functionOption }))
    .refine((list) => new Set(list.map(({ name }) => name)).size === list.length, "two tools have the same name");
  const ttl = z.int().min(0);
  checkOptions(
    "cachedTools",
    {
      tools,
      ttlMs: z.union([ttl, z.record(z.string(), ttl)], "expected whole milliseconds, for all tools or by name"),
      scope: functionOption.optional(),
      cache: z.object({ get: functionOption, set: functionOption }).optional(),
      timeoutMs: z.int32().positive().optional(),
    },
    options,
  );
  const stray = Object.keys(options.ttlMs).find((name) => !options.tools.some((tool) => tool.name === name));
  if (stray) throw new TypeError(`cachedTools: ttlMs names "${stray}", which is not one of the tools.`);
}

async function checkAndCall(tools: readonly FunctionTool[], call: ChatToolCall, context: ToolContext): Promise<string> {
  const checked = await checkToolCall(tools, { name: call.name, arguments: JSON.stringify(call.args ?? {}) });
  if (!checked.ok) throw new StageError(checked.error, { code: "invalid_arguments" });
  const { content, attachments } = await callTool(call.name, () => checked.tool.run?.(checked.args, context));
  if (attachments) throw new StageError("It returned images or files, which only an llmStage can show to a model.");
  return content;
}

/** A cache that is down or slow costs a tool call, and nothing else. */
async function readThrough(
  cache: ToolCache,
  { key, ttl, warn }: { key: string; ttl: number; warn: ChatStageContext["warn"] },
  run: () => Promise<string>,
): Promise<string> {
  const attempt = <T>(use: () => Promise<T>): Promise<T | undefined> =>
    withTimeLimit({ what: "it", ms: CACHE_TIMEOUT_MS }, use).catch((error) => {
      warn("failed_open", `The tool cache failed: ${messageOf(error)}`);
      return undefined;
    });
  const cached = await attempt(() => cache.get(key));
  if (cached !== undefined) return cached;
  const result = await run();
  await attempt(() => cache.set(key, result, ttl));
  return result;
}
