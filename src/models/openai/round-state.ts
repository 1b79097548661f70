import { createHash } from "node:crypto";
import { z } from "zod";
import type { AssistantMessage } from "../../protocol/transcript.js";
import { argumentsObject } from "../well-formed.js";
import type { OutputItem } from "./output-shape.js";

type Json = Record<string, unknown>;

/** The state is stored once a round. Past this many characters the model is left to think again. */
const MOST_REASONING = 100_000;

const stateSchema = z.object({
  origin: z.string(),
  /** The turn's items in their order, without the text and the calls' arguments, which the message has. */
  items: z.array(z.looseObject({ type: z.string() })).default([]),
  /** Encrypted reasoning, as release 0.1 stored it. */
  reasoning: z.array(z.string()).optional(),
  phase: z.literal("commentary").optional(),
});

type RoundState = z.infer<typeof stateSchema>;

/** Names a model at a server. Encrypted reasoning is an error anywhere else. */
export function originOf(baseURL: string, model: string): string {
  return createHash("sha256").update(`${baseURL} ${model}`).digest("base64url").slice(0, 12);
}

/** Most items go back without ids, which would refer to stored items: a Zero Data Retention project has none. */
function attachedTo(item: OutputItem): RoundState["items"] {
  if (item.type === "other") return [];
  if (item.type === "message") return [{ type: "message" }];
  const { id, status: _status, ...fields } = item;
  if (item.type === "function_call") return [{ ...fields, name: undefined, arguments: undefined }];
  // Servers of open models read their reasoning back from its content, and vLLM refuses it without an id.
  if (item.content?.length) return [{ ...fields, id, summary: item.summary ?? [] }];
  return item.encrypted_content ? [{ ...fields, summary: [], content: undefined }] : [];
}

/** What the next round of a tool loop should be sent back, beyond the text and the calls. */
export function roundState(output: OutputItem[], origin: string): RoundState | undefined {
  const all = output.flatMap(attachedTo);
  const items = JSON.stringify(all).length <= MOST_REASONING ? all : all.filter(({ type }) => type !== "reasoning");
  const commented = output.some((item) => item.type === "message" && item.phase === "commentary");
  const isAttached = ({ type, call_id: _id, ...rest }: Json) =>
    type === "reasoning" || Object.values(rest).some(Boolean);
  if (!items.some(isAttached) && !commented) return undefined;
  // The copy has no undefined fields, which plain JSON cannot hold.
  return JSON.parse(JSON.stringify({ origin, items, phase: commented ? "commentary" : undefined }));
}

/** A turn as input items. Its state counts only if this model wrote it: a fallback is given the same transcript. */
export function turnItems({ content, toolCalls = [], providerState }: AssistantMessage, origin: string): Json[] {
  const written = providerState === undefined ? undefined : stateSchema.safeParse(providerState).data;
  const { items = [], reasoning = [], phase } = written?.origin === origin ? written : {};
  // llama.cpp cannot tell what an assistant's item is without its type.
  const text = content ? [{ type: "message", role: "assistant", content, phase }] : [];
  const calls = toolCalls.map(({ id, name, arguments: args }) => ({
    type: "function_call",
    call_id: id,
    name,
    arguments: argumentsObject(args).text,
  }));
  const placed = items.flatMap((item): Json[] => {
    if (item.type === "message") return text.splice(0);
    if (item.type !== "function_call") return [item];
    const index = calls.findIndex(({ call_id }) => call_id === item.call_id);
    return index < 0 ? [] : [{ ...item, ...calls.splice(index, 1)[0] }];
  });
  const older = reasoning.map((encrypted_content) => ({ type: "reasoning", summary: [], encrypted_content }));
  return [...older, ...placed, ...text, ...calls];
}
