import { errorBody } from "./api-error.js";
import { EventLog } from "./event-log.js";
import type { Generation, Writer } from "./generation.js";
import { annotationsOf, obfuscation } from "./output-items.js";
import type { Part } from "./script.js";

/** The field of a message that holds each kind of part. Reasoning is billed, and never shown. */
const FIELDS: Partial<Record<Part["kind"], "content" | "refusal">> = {
  commentary: "content",
  answer: "content",
  refusal: "refusal",
};

/** An answer of the Chat Completions API: its object, and the chunks that stream it. */
export class ChatCompletion implements Writer {
  readonly chunks = new EventLog<{ data: object; isDelta?: boolean }>();
  private readonly created = Math.floor(Date.now() / 1000);
  private part?: Part;
  private calls = 0;
  private begun = false;

  constructor(
    private readonly generation: Generation,
    private readonly streamsUsage: boolean,
  ) {}

  snapshot(): object {
    const { parts } = this.generation.script;
    const textIn = (field: string): string | null => {
      const shown = parts.filter(({ kind }) => FIELDS[kind] === field);
      return shown.length > 0 ? shown.flatMap(({ chunks }) => chunks).join("") : null;
    };
    const calls = parts.flatMap(({ call, chunks }) => (call ? [toolCall(call, chunks.join(""))] : []));
    const message = {
      role: "assistant",
      content: textIn("content"),
      refusal: textIn("refusal"),
      annotations: parts.flatMap(pageCitations),
      ...(calls.length > 0 && { tool_calls: calls }),
    };
    const choices = [{ index: 0, message, logprobs: null, finish_reason: this.finishReason() }];
    return { ...this.envelope("chat.completion"), choices, usage: this.usage() };
  }

  start(): void {}

  open(part: Part): void {
    this.part = part;
    if (part.call) this.emit({ tool_calls: [{ index: this.calls++, ...toolCall(part.call, "") }] });
    else if (!this.begun) this.emit({ [FIELDS[part.kind] ?? "content"]: "" });
  }

  delta(chunk: string): void {
    const field = this.part && FIELDS[this.part.kind];
    if (field) this.emit({ [field]: chunk }, true);
    if (this.part?.call) this.emit({ tool_calls: [{ index: this.calls - 1, function: { arguments: chunk } }] }, true);
  }

  close(part: Part): void {
    const annotations = pageCitations(part);
    if (annotations.length > 0) this.emit({ annotations });
  }

  end(): void {
    const { error, entry } = this.generation;
    if (error) {
      this.chunks.add({ data: { error: errorBody(error) } });
    } else if (entry.status !== "cancelled") {
      this.emit({}, false, this.finishReason());
      if (this.streamsUsage) this.chunks.add({ data: { ...this.chunk([]), usage: this.usage() } });
    }
    this.chunks.end();
  }

  private emit(fields: object, isDelta = false, finish_reason: string | null = null): void {
    const delta = this.begun ? fields : { role: "assistant", content: null, refusal: null, ...fields };
    this.begun = true;
    this.chunks.add({ data: this.chunk([{ index: 0, delta, logprobs: null, finish_reason }]), isDelta });
  }

  private chunk(choices: object[]): object {
    return {
      ...this.envelope("chat.completion.chunk"),
      choices,
      obfuscation,
      ...(this.streamsUsage && { usage: null }),
    };
  }

  private envelope(object: string): object {
    const { id, model, tier } = this.generation.entry;
    const service_tier = tier === "batch" ? "default" : tier;
    return { id, object, created: this.created, model, service_tier, system_fingerprint: "fp_simulated" };
  }

  private finishReason(): string {
    const { incomplete } = this.generation.script;
    if (incomplete) return incomplete === "max_output_tokens" ? "length" : incomplete;
    return this.calls > 0 ? "tool_calls" : "stop";
  }

  private usage(): object {
    const { input, output, reasoning, cacheRead, cacheWrite } = this.generation.entry.usage;
    return {
      prompt_tokens: input,
      completion_tokens: output,
      total_tokens: input + output,
      prompt_tokens_details: {
        cached_tokens: cacheRead,
        audio_tokens: 0,
        ...(cacheWrite > 0 && { cache_write_tokens: cacheWrite }),
      },
      completion_tokens_details: {
        reasoning_tokens: reasoning,
        audio_tokens: 0,
        accepted_prediction_tokens: 0,
        rejected_prediction_tokens: 0,
      },
    };
  }
}

/** This API cites only pages. */
function pageCitations(part: Part): object[] {
  return annotationsOf(part).flatMap(({ annotation: { type, ...url_citation } }) =>
    type === "url_citation" ? { type, url_citation } : [],
  );
}

function toolCall({ id, name }: { id: string; name: string }, written: string): object {
  return { id, type: "function", function: { name, arguments: written } };
}
