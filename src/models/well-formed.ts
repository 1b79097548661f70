import { wellFormed } from "../protocol/text.js";
import type { Message } from "../protocol/transcript.js";
import { parseJson } from "./answer.js";

/** Escaped backslashes and whole pairs are matched only to be passed over. The group is a half that stands alone. */
const SURROGATE_ESCAPE = /\\\\|\\ud[89ab][\da-f]{2}\\ud[c-f][\da-f]{2}|(\\ud[89a-f][\da-f]{2})/gi;

/**
 * A copy in which every string and key is well formed, because providers refuse a request with half a surrogate pair.
 * Functions and class instances, such as a signal, are kept as they are.
 */
export function withWellFormedText<T>(value: T): T {
  const ancestors = new Set<object>();
  function copy(part: unknown): unknown {
    if (typeof part === "string") return wellFormed(part);
    // A cycle is left for the provider's own serializer to report.
    if (!isPlain(part) || ancestors.has(part)) return part;
    ancestors.add(part);
    const copied = Array.isArray(part)
      ? part.map(copy)
      : Object.fromEntries(Object.entries(part).map(([key, field]) => [wellFormed(key), copy(field)]));
    ancestors.delete(part);
    return copied;
  }
  // Only the contents of strings change, so the type stays the same.
  return copy(value) as T;
}

/** A call's arguments are JSON text that the provider decodes, so half a pair can also hide in an escape there. */
export function withWellFormedArguments(message: Message): Message {
  if (message.role !== "assistant" || !message.toolCalls) return message;
  const toolCalls = message.toolCalls.map((call) => ({
    ...call,
    arguments: call.arguments.replace(SURROGATE_ESCAPE, (match, half) => (half ? "\\ufffd" : match)),
  }));
  return { ...message, toolCalls };
}

/**
 * A call's arguments as they are sent back. Servers take only a JSON object there, whatever the tool's schema is and
 * whatever the model wrote. The call's result tells the model if its arguments were not JSON.
 */
export function argumentsObject(written: string): { value: object; text: string } {
  const parsed = parseJson(written);
  if (isPlain(parsed) && !Array.isArray(parsed)) return { value: parsed, text: written };
  const value = parsed === undefined ? {} : { value: parsed };
  return { value, text: JSON.stringify(value) };
}

function isPlain(value: unknown): value is object {
  if (typeof value !== "object" || value === null) return false;
  const prototype = Object.getPrototypeOf(value);
  return Array.isArray(value) || prototype === null || Object.getPrototypeOf(prototype) === null;
}
