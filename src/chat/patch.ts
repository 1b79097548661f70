import { isDeepStrictEqual } from "node:util";
import { canonicalJson } from "../protocol/canonical-json.js";
import type { ChatMessage, ChatRequest, ChatToolCall, Chunk, JsonValue } from "./request.js";

/** A new list in terms of the old one: runs of old items (`end` is exclusive), and new items. */
type ListPatch<T> = ({ start: number; end: number } | { item: T })[];

const SMALL_FIELDS = ["query", "needsRetrieval", "turnType", "cacheBreakpoints", "toolRounds"] as const;

/** What one stage changed. This is the stage's result, so it is all that the stage adds to the run's history. */
export interface ChatPatch {
  /** A static system message that is put before all others. */
  system?: string;
  set?: Partial<Pick<ChatRequest, (typeof SMALL_FIELDS)[number]>>;
  messages?: ListPatch<ChatMessage>;
  toolCalls?: ListPatch<ChatToolCall>;
  retrievedChunks?: ListPatch<Chunk>;
  metadata?: Record<string, JsonValue>;
  removedMetadata?: string[];
  /** The stage answered the turn. */
  answer?: string;
  /** With `answer`: later turns send the question and that answer to the model. */
  remember?: boolean;
}

export function diffRequest(before: ChatRequest, after: ChatRequest): ChatPatch {
  const fields = SMALL_FIELDS.filter((field) => !isDeepStrictEqual(before[field], after[field]));
  const messages = diffList(before.messages, after.messages);
  const toolCalls = diffList(before.toolCalls, after.toolCalls);
  const retrievedChunks = diffList(before.retrievedChunks, after.retrievedChunks);
  const entries = Object.entries(after.metadata).filter(
    ([key, value]) => !isDeepStrictEqual(before.metadata[key], value),
  );
  const removedMetadata = Object.keys(before.metadata).filter((key) => !Object.hasOwn(after.metadata, key));
  return {
    ...(fields.length > 0 && { set: Object.fromEntries(fields.map((field) => [field, after[field]])) }),
    ...(messages && { messages }),
    ...(toolCalls && { toolCalls }),
    ...(retrievedChunks && { retrievedChunks }),
    ...(entries.length > 0 && { metadata: Object.fromEntries(entries) }),
    ...(removedMetadata.length > 0 && { removedMetadata }),
  };
}

export function withSystem(request: ChatRequest, content: string): ChatRequest {
  const messages = [{ role: "system" as const, content, static: true }, ...request.messages];
  const cacheBreakpoints = request.cacheBreakpoints.map(({ afterMessageIndex }) => ({
    afterMessageIndex: afterMessageIndex + 1,
  }));
  return { ...request, messages, cacheBreakpoints };
}

export function applyPatch(request: ChatRequest, patch: ChatPatch): ChatRequest {
  if (patch.system !== undefined) return withSystem(request, patch.system);
  const metadata = { ...request.metadata, ...patch.metadata };
  for (const key of patch.removedMetadata ?? []) delete metadata[key];
  return {
    ...request,
    ...patch.set,
    messages: applyList(request.messages, patch.messages),
    toolCalls: applyList(request.toolCalls, patch.toolCalls),
    retrievedChunks: applyList(request.retrievedChunks, patch.retrievedChunks),
    metadata,
  };
}

/** Undefined when the lists are equal. */
function diffList<T>(before: T[], after: T[]): ListPatch<T> | undefined {
  if (isDeepStrictEqual(before, after)) return undefined;
  const oldKeys = before.map((item) => canonicalJson(item));
  const firstIndex = new Map<string, number>();
  for (const [index, key] of oldKeys.entries()) if (!firstIndex.has(key)) firstIndex.set(key, index);

  const patch: ListPatch<T> = [];
  for (const item of after) {
    const key = canonicalJson(item);
    const start = firstIndex.get(key);
    const last = patch.at(-1);
    if (last && "end" in last && oldKeys[last.end] === key) last.end++;
    else patch.push(start === undefined ? { item } : { start, end: start + 1 });
  }
  return patch;
}

function applyList<T>(list: T[], patch: ListPatch<T> | undefined): T[] {
  return patch?.flatMap((piece) => ("item" in piece ? [piece.item] : list.slice(piece.start, piece.end))) ?? list;
}
