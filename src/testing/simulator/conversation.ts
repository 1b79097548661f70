import { createHash } from "node:crypto";
import { z } from "zod";
import type { Attachment } from "../../protocol/transcript.js";
import { badRequest } from "./api-error.js";
import type { SimulatedRequest } from "./reply.js";
import type { JsonSchema } from "./strict-mode.js";

/** One part of a message, a tool call or a tool result. */
export interface Segment {
  role: "system" | "user" | "assistant" | "call" | "result";
  /** What is billed and cached. */
  text: string;
  /** It is an image or a file, and `text` only stands for it. */
  media?: boolean;
  /** It is not the first part of its message. */
  continues?: boolean;
  breakpoint?: boolean;
  callId?: string;
  name?: string;
  /** For a tool result with images or files: its own text, and those. */
  result?: { output: string; attachments: Attachment[] };
}

export interface FunctionTool {
  name: string;
  parameters?: JsonSchema | null;
  strict?: boolean | null;
}

/** A request to either API, reduced to what decides the answer and the bill. */
export interface Prompt {
  model: string;
  segments: Segment[];
  tools: FunctionTool[];
  toolChoice: "auto" | "none" | "required" | { name: string };
  format?: { type: string; name?: string; schema?: JsonSchema; strict?: boolean | null };
  maxOutputTokens?: number;
  explicitCacheOnly: boolean;
  metadata: Record<string, string>;
  background: boolean;
}

export const messageContent = z.union([
  z.string(),
  z.array(z.looseObject({ type: z.string(), text: z.string().optional(), refusal: z.string().optional() })),
]);

/** An image or a file costs 85 tokens whatever its size, and matches in the cache only if it is the same one. */
function mediaStandIn(part: object): string {
  return createHash("sha1").update(JSON.stringify(part)).digest("hex").padEnd(340);
}

export function segmentsOf(role: Segment["role"], content: z.infer<typeof messageContent>): Segment[] {
  if (typeof content === "string") return [{ role, text: content }];
  return content.map(({ prompt_cache_breakpoint, ...part }, index) => {
    const text = part.text ?? part.refusal;
    return {
      role,
      text: text ?? mediaStandIn(part),
      media: text === undefined,
      continues: index > 0,
      breakpoint: Boolean(prompt_cache_breakpoint),
    };
  });
}

export function resultSegment(
  callId: string,
  output: z.infer<typeof messageContent>,
  attachments: Attachment[] = [],
): Segment {
  const parts = segmentsOf("result", output);
  const text = parts.map((part) => part.text).join("");
  const result = attachments.length > 0 ? { output: textOf(parts), attachments } : undefined;
  return { role: "result", callId, text, result, breakpoint: parts.some((part) => part.breakpoint) };
}

function textOf(segments: Segment[]): string {
  return segments
    .map((segment, index) => (index > 0 && !segment.continues ? "\n\n" : "") + (segment.media ? "" : segment.text))
    .join("");
}

/** Pairs results with their calls, and refuses either one without the other, as the API does. */
function toolResultsOf(segments: Segment[]): SimulatedRequest["toolResults"] {
  const names = new Map<string, string>();
  const unanswered = new Set<string>();
  const results: SimulatedRequest["toolResults"] = [];
  for (const { role, callId = "", name = "", text, result } of segments) {
    if (role === "call") {
      names.set(callId, name);
      unanswered.add(callId);
    } else if (role === "result") {
      const called = names.get(callId);
      if (called === undefined) throw badRequest(`No tool call found for the output with call_id ${callId}.`, "input");
      unanswered.delete(callId);
      results.push({ callId, name: called, output: text, ...result });
    }
  }
  for (const callId of unanswered) throw badRequest(`No tool output found for function call ${callId}.`, "input");
  return results;
}

export function describePrompt(prompt: Prompt): Omit<SimulatedRequest, "body" | "headers"> {
  const { segments } = prompt;
  const lastUser = segments.findLastIndex(({ role, continues }) => role === "user" && !continues);
  const turn = segments.slice(Math.max(lastUser, 0));
  const toolTraffic = turn.filter(({ role }) => role === "call" || role === "result");
  const toolTurns = toolTraffic.filter(({ role }, i) => role === "call" && toolTraffic[i - 1]?.role !== "call");
  return {
    model: prompt.model,
    system: textOf(segments.filter(({ role }) => role === "system")),
    user: textOf(turn.filter(({ role }) => role === "user")),
    metadata: prompt.metadata,
    ...(prompt.format?.schema && { schema: prompt.format.schema }),
    tools: prompt.tools.map(({ name }) => name),
    toolResults: toolResultsOf(segments),
    round: toolTurns.length + 1,
  };
}
