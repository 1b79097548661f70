import type { Response, ResponseStreamEvent } from "openai/resources/responses/responses";
import { type Listeners, PARAGRAPH, remainder } from "../answer-feed.js";
import { midStream } from "../classify-error.js";
import type { SplitText } from "../think-tags.js";
import { MessageText } from "./message-text.js";
import { citationOf } from "./output-shape.js";
import { isCommentary, responseFailure, shownOf, showsCommentary } from "./read-response.js";
import { StreamedOutput } from "./streamed-output.js";

/** Turns one response's events, over any number of connections, into each chunk of its text and reasoning once. */
export class EventReader {
  /** The number of the last event that was read. */
  cursor: number | undefined;
  /** What has been passed on. */
  text = "";
  /** Whether the model has begun any output, reasoning included. */
  started = false;
  #showsCommentary = false;
  #hiddenItem: number | undefined;
  #reasoning = "";
  /** Where the last chunk of reasoning was: in which part of the current item, or in tags in the text. */
  #reasoningPart: number | "tags" | undefined;
  readonly #messages = new MessageText();
  readonly #output = new StreamedOutput();
  readonly #listeners: Listeners;

  constructor(listeners: Listeners) {
    this.#listeners = listeners;
  }

  /** Gives the whole response when the event is its last. */
  read(event: ResponseStreamEvent): Response | undefined {
    this.cursor = event.sequence_number;
    switch (event.type) {
      case "response.output_text.delta":
        // The whole response is checked at the end, so a chunk of another shape is only passed over here.
        if (typeof event.delta !== "string") return undefined;
        this.#output.write(event.delta);
        if (!this.#isHidden(event)) this.#pass(this.#messages.push(event.delta));
        return undefined;
      case "response.reasoning_summary_text.delta":
        this.#reasonIn(event.summary_index ?? 0, event.delta);
        return undefined;
      case "response.reasoning_text.delta":
        this.#reasonIn(event.content_index ?? 0, event.delta);
        return undefined;
      case "response.output_text.annotation.added": {
        const citation = citationOf(event.annotation);
        if (citation && !this.#isHidden(event)) this.#listeners.onCitation?.(citation);
        return undefined;
      }
      case "response.output_item.added":
        this.started = true;
        this.#output.begin(event.item);
        if (event.item?.type === "message") this.#pass(this.#messages.next());
        else this.#reasoningPart = undefined;
        if (!this.#showsCommentary && isCommentary(event.item)) this.#hiddenItem = event.output_index;
        return undefined;
      case "response.output_item.done":
        this.#output.end(event.item);
        return undefined;
      case "response.created":
      case "response.in_progress":
        this.#showsCommentary = showsCommentary(event.response);
        return undefined;
      case "response.completed":
        return this.#output.complete({ status: "completed", ...event.response });
      case "response.incomplete":
        return this.#output.complete({ ...event.response, status: "incomplete" });
      case "response.failed":
        return event.response.status === "cancelled" ? event.response : { ...event.response, status: "failed" };
      default:
        return undefined;
    }
  }

  /** Passes on whatever of an ended response no stream delivered: its reasoning and its text as one chunk each. */
  catchUp(response: Response): void {
    const { reasoning, text, citations } = shownOf(response);
    this.#reason(remainder(reasoning, this.#reasoning));
    this.#emit(remainder(text, this.text));
    for (const citation of citations) this.#listeners.onCitation?.(citation);
  }

  /** Catches up, and throws if the response failed. A failed one may show none of the output that was streamed. */
  finish(response: Response, source: string): Response {
    this.catchUp(response);
    const failure = responseFailure(response, source);
    if (failure) throw midStream(failure, { text: this.text }, this.started);
    return response;
  }

  #isHidden({ output_index }: { output_index: number }): boolean {
    return this.#hiddenItem !== undefined && output_index === this.#hiddenItem;
  }

  #pass({ reasoning, text }: SplitText): void {
    this.#reasonIn("tags", reasoning);
    this.#emit(text);
  }

  #emit(delta: string): void {
    if (!delta) return;
    this.text += delta;
    this.#listeners.onTextDelta?.(delta);
  }

  #reasonIn(part: number | "tags", delta: string): void {
    if (!delta || typeof delta !== "string") return;
    const isNewPart = part !== this.#reasoningPart && this.#reasoning !== "";
    this.#reasoningPart = part;
    this.#reason(isNewPart ? PARAGRAPH + delta : delta);
  }

  #reason(delta: string): void {
    if (!delta) return;
    this.started = true;
    this.#reasoning += delta;
    this.#listeners.onReasoningDelta?.(delta);
  }
}
