import type { Response } from "openai/resources/responses/responses";
import { PARAGRAPH } from "../answer-feed.js";
import { billedUsage } from "../chat-completions/billed-usage.js";
import { classifyError } from "../classify-error.js";
import { amendError, ModelError } from "../model-error.js";
import { type Round, unreadableReply, unsupportedOutput } from "../round.js";
import { MessageText } from "./message-text.js";
import { checkOutput, citationOf, type OutputItem } from "./output-shape.js";
import { roundState } from "./round-state.js";

/** Calls that wait for the caller to act, as a function call does. */
const CALL_FOR_CALLER = /^(computer|local_shell|shell|apply_patch|custom_tool)_call$/;
/** Steps that the provider takes on its way to an answer. */
const HOSTED_STEP = /search|^mcp_|^code_interpreter|^compaction$|_output$/;

export function isPending({ status }: Response): boolean {
  return status === "queued" || status === "in_progress";
}

export function isCommentary(item: { type: string; phase?: unknown } | undefined): boolean {
  return item?.type === "message" && item.phase === "commentary";
}

/**
 * Without tools, commentary is held back, so that the chunks join to the answer.
 * The response repeats the request's tools, so every reader of it decides alike.
 */
export function showsCommentary(response: Response): boolean {
  return response.tools?.length > 0;
}

function partsOf(items: OutputItem[]) {
  return items.flatMap((item) => (item.type === "message" ? item.content : []));
}

function textOf(items: OutputItem[]) {
  const textIn = (item: OutputItem) => partsOf([item]).map((part) => ("text" in part ? part.text : ""));
  return MessageText.join(items.map((item) => textIn(item).join("")));
}

/** What a response's chunks join to. OpenAI shows summaries of reasoning, and servers of open models all of it. */
export function shownOf(response: Response, items = checkOutput(response).items) {
  const visible = items.filter((item) => showsCommentary(response) || !isCommentary(item));
  const { text, reasoning: tagged } = textOf(visible);
  const thoughts = items.flatMap((item) =>
    item.type === "reasoning" ? ((item.summary?.length ? item.summary : item.content) ?? []) : [],
  );
  const annotations = partsOf(visible).flatMap((part) => ("text" in part && part.annotations) || []);
  return {
    text,
    reasoning: [...thoughts.map((part) => part.text), tagged].filter(Boolean).join(PARAGRAPH),
    citations: annotations.flatMap((annotation) => citationOf(annotation) ?? []),
  };
}

function knownOf({ id, usage }: Response, text: string) {
  const tokenUsage = billedUsage({
    prompt_tokens: usage?.input_tokens,
    completion_tokens: usage?.output_tokens,
    prompt_tokens_details: usage?.input_tokens_details,
    completion_tokens_details: usage?.output_tokens_details,
    // Some gateways give the counts their Chat Completions names.
    ...usage,
  });
  return { responseId: id, text, tokenUsage };
}

/** The error for a response that the provider did not bring to an end. */
export function responseFailure(response: Response, source: string): ModelError | undefined {
  const { id, status } = response;
  const reported = response.error?.message || response.error?.code ? response.error : undefined;
  if (!reported && (!status || status === "completed" || status === "incomplete")) return undefined;
  const known = knownOf(response, shownOf(response).text);
  if (status === "cancelled") return new ModelError("response_lost", `${source}: ${id} was cancelled.`, known);
  const error = classifyError(response.error ?? `${id} has status "${status}".`, source);
  return amendError(error, { ...known, billed: error.billed || response.output.length > 0 });
}

/** Reads a response that has ended. Only what is named here leaves it: the rest echoes the request, secrets too. */
export function readResponse(response: Response, origin: string, source: string): Round {
  const failure = responseFailure(response, source);
  if (failure) throw failure;
  const { items, misfit } = checkOutput(response);
  const shown = shownOf(response, items);
  const known = knownOf(response, shown.text);
  if (misfit) throw unreadableReply(source, misfit, known);
  const refusal = partsOf(items).find((part) => part.type === "refusal");
  if (refusal) return { ...known, text: known.text + refusal.refusal, toolCalls: [], stop: "refusal" };

  const stop = stopOf(response, items, source, known);
  const answer = textOf(items.filter((item) => !isCommentary(item))).text;
  const toolCalls = items.flatMap((item) =>
    item.type === "function_call" ? { id: item.call_id, name: item.name, arguments: item.arguments } : [],
  );
  const others = items.flatMap((item) => (item.type === "other" ? item.name : []));
  if (others.includes("mcp_approval_request")) {
    const message = `${source}: an MCP tool is waiting for approval. Set require_approval: "never" on the hosted tool.`;
    throw new ModelError("invalid_request", message, known);
  }
  const last = items.at(-1);
  const waiting = last?.type === "other" && CALL_FOR_CALLER.test(last.name) ? last.name : undefined;
  const isEmpty = answer.trim() === "" && toolCalls.length === 0;
  const unsupported = waiting ?? (isEmpty ? others.find((name) => !HOSTED_STEP.test(name)) : undefined);
  if (unsupported && stop === "done") throw unsupportedOutput(source, `an item of type "${unsupported}"`, known);
  return { ...known, ...shown, answer, toolCalls, stop, providerState: roundState(items, origin) };
}

function stopOf(response: Response, items: OutputItem[], source: string, known: Partial<Round>): Round["stop"] {
  const reason: string | undefined = response.incomplete_details?.reason || undefined;
  if (reason === undefined) {
    const last = items.at(-1);
    return response.status === "incomplete" || (last?.type === "message" && last.status === "incomplete")
      ? "length"
      : "done";
  }
  if (/^(max_(output_)?tokens|length)$/.test(reason)) return "length";
  if (reason === "content_filter") return "content_filter";
  const { text, tokenUsage, responseId } = known;
  const stopped = `${source}: the provider ended the response early, for "${reason}".`;
  // Another request would meet the same limit. Any other reason may pass.
  throw /^max_/.test(reason)
    ? new ModelError("truncated", `${stopped} Ask for less in one call, or limit the hosted tools' uses.`, {
        text,
        tokenUsage,
        responseId,
      })
    : new ModelError("transient", stopped, { text, tokenUsage, responseId });
}
