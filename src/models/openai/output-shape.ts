import { z } from "zod";
import type { Citation } from "../../protocol/transcript.js";
import { describeIssues } from "../answer.js";
import { lenient } from "../fault.js";

const messagePart = z.discriminatedUnion("type", [
  z.object({ type: z.literal(["output_text", "text"]), text: z.string(), annotations: lenient(z.array(z.unknown())) }),
  z.object({ type: z.literal("refusal"), refusal: z.string() }),
  z.object({ type: z.literal("reasoning_text") }),
]);

const message = z.object({
  type: z.literal("message"),
  phase: lenient(z.string()),
  status: lenient(z.string()),
  content: z.preprocess(
    (content) => (typeof content === "string" ? [{ type: "text", text: content }] : (content ?? [])),
    z.array(messagePart),
  ),
});

/** Reasoning is never worth a failed call, so parts of another shape are passed over. */
const reasoningParts = lenient(z.array(z.looseObject({ text: z.string() })));

/** Reasoning and calls keep their other fields, such as signatures, which go back with them. */
const reasoning = z.looseObject({
  type: z.literal("reasoning"),
  summary: reasoningParts,
  content: reasoningParts,
  encrypted_content: lenient(z.string()),
});

const functionCall = z.looseObject({
  type: z.literal("function_call"),
  call_id: z.string().min(1),
  name: z.string(),
  arguments: z.preprocess(
    (given) => (typeof given === "object" ? JSON.stringify(given ?? {}) : (given ?? "")),
    z.string(),
  ),
});

/** Any other item is known by its type alone. */
const other = z.object({ type: z.literal("other"), name: z.string() });

const KNOWN_TYPES: unknown[] = ["message", "reasoning", "function_call"];

function labelled(given: unknown): unknown {
  const item = Object(given);
  const type = item.type ?? (item.role && "message");
  if (!KNOWN_TYPES.includes(type)) return { type: "other", name: type };
  return type === "function_call" ? { ...item, call_id: item.call_id || item.id } : { ...item, type };
}

const outputShape = z.object({
  output: z.array(z.preprocess(labelled, z.discriminatedUnion("type", [message, reasoning, functionCall, other]))),
});

export type OutputItem = z.infer<typeof outputShape>["output"][number];

/** A response's items in OpenAI's shape, with each call once. If they cannot be read there are none, and a reason. */
export function checkOutput(response: { output: unknown }): { items: OutputItem[]; misfit?: string } {
  const { data, error } = outputShape.safeParse(response);
  if (!data) return { items: [], misfit: describeIssues(error, response) };
  const calls = new Set<string>();
  const items = data.output.filter((item) => {
    if (item.type !== "function_call") return true;
    const call = JSON.stringify([item.call_id, item.name, item.arguments]);
    return !calls.has(call) && calls.add(call);
  });
  return { items };
}

/** The feed checks each field. A `file_path` annotation is a file that the model made, and no source. */
export function citationOf(annotation: unknown): Citation | undefined {
  const { type, url, title, file_id: fileId, filename } = Object(annotation);
  return typeof type === "string" && type.endsWith("_citation") ? { url, title, fileId, filename } : undefined;
}
