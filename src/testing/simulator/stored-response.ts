import { errorBody } from "./api-error.js";
import type { Segment } from "./conversation.js";
import { EventLog } from "./event-log.js";
import type { Generation, Writer } from "./generation.js";
import type { Faults } from "./options.js";
import { type ItemFormat, itemFormat, type OutputItem, type StreamEvent } from "./output-items.js";
import { echoedSettings, itemsToSegments, type ResponsesBody } from "./responses-request.js";
import type { Part } from "./script.js";

const seconds = (milliseconds: number): number => Math.floor(milliseconds / 1000);

/** A response of the Responses API: its object, and the events that led to it. */
export class StoredResponse implements Writer {
  readonly createdAt = Date.now();
  endedAt?: number;
  /** An event's index is its `sequence_number`. */
  readonly events = new EventLog<StreamEvent>();
  private readonly output: OutputItem[] = [];
  private readonly settings: Record<string, unknown>;
  private item?: ItemFormat;
  private itemChunks = 0;

  constructor(
    readonly generation: Generation,
    readonly body: ResponsesBody,
    private readonly input: Segment[],
    private readonly faults: () => Faults,
  ) {
    this.settings = echoedSettings(body);
    this.announce("created");
    if (body.background) this.announce("queued");
  }

  /** What a response that chains on this one starts from. */
  conversation(): Segment[] {
    return [...this.input, ...itemsToSegments(this.output)];
  }

  snapshot(): object {
    const { entry, script, error } = this.generation;
    const { status, usage } = entry;
    const answered = status === "completed" || status === "incomplete";
    const noOutput = this.faults().nullOutput ? null : [];
    return {
      id: entry.id,
      object: "response",
      created_at: seconds(this.createdAt),
      completed_at: status === "completed" && this.endedAt ? seconds(this.endedAt) : null,
      status,
      error: error ? { code: error.code, message: errorBody(error).message } : null,
      incomplete_details: status === "incomplete" ? { reason: script.incomplete } : null,
      ...this.settings,
      service_tier: entry.tier === "batch" ? "default" : entry.tier,
      output: answered ? this.output : noOutput,
      usage: answered
        ? {
            input_tokens: usage.input,
            input_tokens_details: { cached_tokens: usage.cacheRead, cache_write_tokens: usage.cacheWrite },
            output_tokens: usage.output,
            output_tokens_details: { reasoning_tokens: usage.reasoning },
            total_tokens: usage.input + usage.output,
          }
        : null,
    };
  }

  start(): void {
    this.announce("in_progress");
  }

  open(part: Part): void {
    const output_index = this.output.length;
    this.itemChunks = 0;
    this.item = itemFormat(part, output_index);
    this.emit({ type: "response.output_item.added", output_index, item: this.item.empty });
    for (const event of this.item.opening) this.emit(event);
  }

  delta(chunk: string): void {
    for (const event of this.item?.delta(chunk, this.itemChunks++) ?? []) this.emit(event);
  }

  close(part: Part, cutOff: boolean): void {
    if (!this.item) return;
    const text = part.chunks.join("");
    const item = this.item.done(text, cutOff ? "incomplete" : "completed");
    for (const event of this.item.closing(text)) this.emit(event);
    this.emit({ type: "response.output_item.done", output_index: this.output.push(item) - 1, item });
  }

  end(): void {
    const { entry, error } = this.generation;
    this.endedAt = Date.now();
    if (error) this.emit({ type: "error", error: errorBody(error) });
    // The API has no event for a cancel: the stream just ends.
    if (entry.status !== "cancelled") this.announce(entry.status);
    this.events.end();
  }

  private announce(stage: string): void {
    this.emit({ type: `response.${stage}`, response: this.snapshot() });
  }

  private emit(event: StreamEvent): void {
    if (this.body.stream) this.events.add(event);
  }
}
