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
  delta(delta: string): StreamEvent;
  closing(text: string): StreamEvent[];
  done(text: string, status: "completed" | "incomplete"): OutputItem;
}

/** The API pads deltas with a field of this name, to hide their length. */
export const obfuscation = "simulated";

const logprobs: never[] = [];

function messageFormat(kind: Part["kind"], output_index: number): ItemFormat {
  const item_id = newId("msg_");
  const item = {
    id: item_id,
    type: "message",
    role: "assistant",
    phase: kind === "commentary" ? "commentary" : "final_answer",
  };
  const at = { item_id, output_index, content_index: 0 };
  const refuses = kind === "refusal";
  const content = (text: string): object =>
    refuses ? { type: "refusal", refusal: text } : { type: "output_text", text, annotations: [], logprobs };
  return {
    empty: { ...item, status: "in_progress", content: [] },
    opening: [{ type: "response.content_part.added", ...at, part: content("") }],
    delta: (delta) =>
      refuses
        ? { type: "response.refusal.delta", ...at, delta }
        : { type: "response.output_text.delta", item_id, output_index, content_index: 0, delta, logprobs, obfuscation },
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
    delta: (delta) => ({ type: "response.function_call_arguments.delta", ...at, delta, obfuscation }),
    closing: (text) => [{ type: "response.function_call_arguments.done", ...at, arguments: text }],
    done: (text, status) => ({ ...item, status, arguments: text }),
  };
}

function reasoningFormat(summarised: boolean, output_index: number): ItemFormat {
  const item = { id: newId("rs_"), type: "reasoning", content: [], encrypted_content: newId("") };
  const at = { item_id: item.id, output_index, summary_index: 0 };
  const summary = (text: string): object => ({ type: "summary_text", text });
  const ifSummarised = <T>(...values: T[]): T[] => (summarised ? values : []);
  return {
    empty: { ...item, summary: [] },
    opening: ifSummarised({ type: "response.reasoning_summary_part.added", ...at, part: summary("") }),
    delta: (delta) => ({ type: "response.reasoning_summary_text.delta", ...at, delta, obfuscation }),
    closing: (text) =>
      ifSummarised<StreamEvent>(
        { type: "response.reasoning_summary_text.done", ...at, text },
        { type: "response.reasoning_summary_part.done", ...at, part: summary(text) },
      ),
    done: (text) => ({ ...item, summary: ifSummarised(summary(text)) }),
  };
}

export function itemFormat({ kind, call, chunks }: Part, outputIndex: number): ItemFormat {
  if (call) return callFormat(call, outputIndex);
  return kind === "reasoning" ? reasoningFormat(chunks.length > 0, outputIndex) : messageFormat(kind, outputIndex);
}
