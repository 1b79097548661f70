import type { Response, ResponseOutputItem } from "openai/resources/responses/responses";
import type { Citation } from "../../protocol/transcript.js";
import { PARAGRAPH } from "../answer-feed.js";
import { classifyError } from "../classify-error.js";
import { amendError, ModelError } from "../model-error.js";
import { type Round, tokenUsage } from "../round.js";
import { roundState } from "./round-state.js";

export function isPending({ status }: Response): boolean {
  return status === "queued" || status === "in_progress";
}

export function isCommentary(item: ResponseOutputItem): boolean {
  return item.type === "message" && item.phase === "commentary";
}

/**
 * Without tools, commentary is held back, so that the chunks join to the answer.
 * The response repeats the request's tools, so every reader of it decides alike.
 */
export function showsCommentary(response: Response): boolean {
  return response.tools?.length > 0;
}

/** The text that a response's chunks join to. */
export function visibleText(response: Response): string {
  return textOf(visibleItems(response));
}

function visibleItems(response: Response): ResponseOutputItem[] {
  return response.output.filter((item) => showsCommentary(response) || !isCommentary(item));
}

/** OpenAI shows summaries. Servers of open models show the reasoning itself, as an item's content. */
export function reasoningOf({ output }: Response): string {
  return output
    .flatMap((item): { text: string }[] =>
      item.type === "reasoning" ? (item.summary?.length ? item.summary : (item.content ?? [])) : [],
    )
    .flatMap(({ text }) => text || [])
    .join(PARAGRAPH);
}

export function citationsOf(response: Response): Citation[] {
  return partsOf(visibleItems(response))
    .flatMap((part) => (part.type === "output_text" && part.annotations) || [])
    .flatMap((annotation) => citationOf(annotation) ?? []);
}

/** The feed checks each field. A `file_path` annotation is a file that the model made, and no source. */
export function citationOf(annotation: unknown): Citation | undefined {
  const { type, url, title, file_id: fileId, filename } = Object(annotation);
  return /_citation$/.test(type) ? { url, title, fileId, filename } : undefined;
}

function partsOf(items: ResponseOutputItem[]) {
  return items.flatMap((item) => (item.type === "message" ? (item.content ?? []) : []));
}

function textOf(items: ResponseOutputItem[]): string {
  return partsOf(items)
    .map((part) => (part.type === "output_text" ? part.text : ""))
    .join("");
}

function knownOf(response: Response) {
  const { id, usage } = response;
  return {
    responseId: id,
    text: visibleText(response),
    tokenUsage: tokenUsage({
      input: usage?.input_tokens,
      output: usage?.output_tokens,
      reasoning: usage?.output_tokens_details?.reasoning_tokens,
      cacheRead: usage?.input_tokens_details?.cached_tokens,
      cacheWrite: usage?.input_tokens_details?.cache_write_tokens,
    }),
  };
}

/** The error for a response that the provider did not bring to an end. */
export function responseFailure(response: Response, source: string): ModelError | undefined {
  const { id, status } = response;
  if (status === "cancelled")
    return new ModelError("response_lost", `${source}: ${id} was cancelled.`, knownOf(response));
  if (status !== "failed" && !isPending(response)) return undefined;
  const error = classifyError(response.error ?? `${id} has status "${status}".`, source);
  return amendError(error, { ...knownOf(response), billed: error.billed || response.output.length > 0 });
}

/** Reads a response that has ended. Only what is named here leaves it: the rest echoes the request, secrets too. */
export function readResponse(response: Response, origin: string, source: string): Round {
  const failure = responseFailure(response, source);
  if (failure) throw failure;
  const { status, output } = response;
  const known = knownOf(response);
  if (output.some((item) => item.type === "mcp_approval_request")) {
    const message = `${source}: an MCP tool is waiting for approval. Set require_approval: "never" on the hosted tool.`;
    throw new ModelError("invalid_request", message, known);
  }

  const refusal = partsOf(output).find((part) => part.type === "refusal");
  if (refusal) return { ...known, text: known.text + refusal.refusal, toolCalls: [], stop: "refusal" };
  const cutBy = response.incomplete_details?.reason === "content_filter" ? "content_filter" : "length";
  return {
    ...known,
    reasoning: reasoningOf(response),
    citations: citationsOf(response),
    answer: textOf(output.filter((item) => !isCommentary(item))),
    toolCalls: output.flatMap((item) =>
      item.type === "function_call" ? { id: item.call_id, name: item.name, arguments: item.arguments } : [],
    ),
    stop: status === "incomplete" ? cutBy : "done",
    providerState: roundState(response, origin),
  };
}
