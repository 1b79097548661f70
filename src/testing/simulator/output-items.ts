import { newId, type Part } from "./script.js";

export interface StreamEvent {
  type: string;
  [field: string]: unknown;
}

export interface OutputItem {
  type: string;
  [field: string]: unknown;
}

/** How one output item appears in the Responses API, apart from the two events that bracket every item. */
export interface ItemFormat {
  empty: OutputItem;
  opening: StreamEvent[];
  /** The events for the chunk at this index. */
  delta(delta: string, index: number): StreamEvent[];
  closing(text: string): StreamEvent[];
  done(text: string, status: "completed" | "incomplete"): OutputItem;
}

/** The API pads deltas with a field of this name, to hide their length. */
export const obfuscation = "simulated";

const logprobs: never[] = [];

/** An answer's annotations in the order in which they are sent, each with the number of chunks that precede it. */
export function annotationsOf({ chunks, citations = [] }: Part): { after: number; annotation: OutputItem }[] {
  return citations
    .map(({ url, title = "", fileId, filename = "", afterChunks = Infinity }) => {
      const after = Math.min(Math.max(afterChunks, 1), chunks.length);
      const index = chunks.slice(0, after).join("").length;
      const annotation = fileId
        ? { type: "file_citation", file_id: fileId, filename, index }
        : { type: "url_citation", url, title, start_index: 0, end_index: index };
      return { after, annotation };
    })
    .sort((a, b) => a.after - b.after);
}

function messageFormat(part: Part, output_index: number): ItemFormat {
  const { kind } = part;
  const item_id = newId("msg_");
  const item = {
    id: item_id,
    type: "message",
    role: "assistant",
    phase: kind === "commentary" ? "commentary" : "final_answer",
  };
  const at = { item_id, output_index, content_index: 0 };
  const refuses = kind === "refusal";
  const cited = annotationsOf(part);
  const citing = (chunks: number): StreamEvent[] =>
    cited.flatMap(({ after, annotation }, annotation_index) =>
      after === chunks ? { type: "response.output_text.annotation.added", ...at, annotation_index, annotation } : [],
    );
  const content = (text: string, annotations = cited.map(({ annotation }) => annotation)): object =>
    refuses ? { type: "refusal", refusal: text } : { type: "output_text", text, annotations, logprobs };
  return {
    empty: { ...item, status: "in_progress", content: [] },
    opening: [{ type: "response.content_part.added", ...at, part: content("", []) }],
    delta: (delta, index) => [
      refuses
        ? { type: "response.refusal.delta", ...at, delta }
        : { type: "response.output_text.delta", item_id, output_index, content_index: 0, delta, logprobs, obfuscation },
      ...citing(index + 1),
    ],
    closing: (text) => [
      refuses
        ? { type: "response.refusal.done", ...at, refusal: text }
        : { type: "response.output_text.done", ...at, text, logprobs },
      { type: "response.content_part.done", ...at, part: content(text) },
    ],
    done: (text, status) => ({ ...item, status, content: [content(text)] }),
  };
}

function callFormat(call: { id: string; name: string }, output_index: number): ItemFormat {
  const item = { id: newId("fc_"), type: "function_call", call_id: call.id, name: call.name };
  const at = { item_id: item.id, output_index };
  return {
    empty: { ...item, status: "in_progress", arguments: "" },
    opening: [],
    delta: (delta) => [{ type: "response.function_call_arguments.delta", ...at, delta, obfuscation }],
    closing: (text) => [{ type: "response.function_call_arguments.done", ...at, arguments: text }],
    done: (text, status) => ({ ...item, status, arguments: text }),
  };
}

function reasoningFormat({ chunks, sections = [] }: Part, output_index: number): ItemFormat {
  const item = { id: newId("rs_"), type: "reasoning", content: [], encrypted_content: newId("") };
  const summary = (text: string): object => ({ type: "summary_text", text });
  const unwritten = [...chunks];
  // The output limit may have cut the last parts off.
  const parts = sections.map((length) => unwritten.splice(0, length)).filter(({ length }) => length > 0);
  const eventsByChunk = parts.flatMap((part, summary_index) => {
    const at = { item_id: item.id, output_index, summary_index };
    const text = part.join("");
    const opening = [{ type: "response.reasoning_summary_part.added", ...at, part: summary("") }];
    const closing = [
      { type: "response.reasoning_summary_text.done", ...at, text },
      { type: "response.reasoning_summary_part.done", ...at, part: summary(text) },
    ];
    return part.map((delta, index) => [
      ...(index === 0 ? opening : []),
      { type: "response.reasoning_summary_text.delta", ...at, delta, obfuscation },
      ...(index === part.length - 1 ? closing : []),
    ]);
  });
  return {
    empty: { ...item, summary: [] },
    opening: [],
    delta: (_chunk, index) => eventsByChunk[index] ?? [],
    closing: () => [],
    done: () => ({ ...item, summary: parts.map((part) => summary(part.join(""))) }),
  };
}

export function itemFormat(part: Part, outputIndex: number): ItemFormat {
  if (part.call) return callFormat(part.call, outputIndex);
  return part.kind === "reasoning" ? reasoningFormat(part, outputIndex) : messageFormat(part, outputIndex);
}
