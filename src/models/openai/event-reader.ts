import type { Response, ResponseStreamEvent } from "openai/resources/responses/responses";
import { type Listeners, PARAGRAPH, remainder } from "../answer-feed.js";
import { midStream } from "../classify-error.js";
import {
  citationOf,
  citationsOf,
  isCommentary,
  reasoningOf,
  responseFailure,
  showsCommentary,
  visibleText,
} from "./read-response.js";

/** Turns one response's events, over any number of connections, into each chunk of its text once. */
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
  /** Which part of the current item the last chunk of reasoning was in. */
  #reasoningPart: number | undefined;
  readonly #listeners: Listeners;

  constructor(listeners: Listeners) {
    this.#listeners = listeners;
  }

  /** Gives the whole response when the event is its last. */
  read(event: ResponseStreamEvent): Response | undefined {
    this.cursor = event.sequence_number;
    switch (event.type) {
      case "response.output_text.delta":
        if (this.#hiddenItem === undefined || event.output_index !== this.#hiddenItem) this.#emit(event.delta);
        return undefined;
      case "response.reasoning_summary_text.delta":
        this.#reasonIn(event.summary_index, event.delta);
        return undefined;
      case "response.reasoning_text.delta":
        this.#reasonIn(event.content_index, event.delta);
        return undefined;
      case "response.output_text.annotation.added": {
        const citation = citationOf(event.annotation);
        const isHidden = this.#hiddenItem !== undefined && event.output_index === this.#hiddenItem;
        if (citation && !isHidden) this.#listeners.onCitation?.(citation);
        return undefined;
      }
      case "response.output_item.added":
        this.#reasoningPart = undefined;
        this.started = true;
        if (!this.#showsCommentary && isCommentary(event.item)) this.#hiddenItem = event.output_index;
        return undefined;
      case "response.created":
      case "response.in_progress":
        this.#showsCommentary = showsCommentary(event.response);
        return undefined;
      case "response.completed":
      case "response.incomplete":
      case "response.failed":
        return event.response;
      default:
        return undefined;
    }
  }

  /** Passes on, as one chunk, whatever text of an ended response no stream delivered. */
  catchUp(response: Response): void {
    this.#reason(remainder(reasoningOf(response), this.#reasoning));
    this.#emit(visibleText(response).slice(this.text.length));
    for (const citation of citationsOf(response)) this.#listeners.onCitation?.(citation);
  }

  /** Catches up, and throws if the response failed. A failed one may show none of the output that was streamed. */
  finish(response: Response, source: string): Response {
    this.catchUp(response);
    const failure = responseFailure(response, source);
    if (failure) throw midStream(failure, { text: this.text }, this.started);
    return response;
  }

  #emit(delta: string): void {
    if (!delta) return;
    this.text += delta;
    this.#listeners.onTextDelta?.(delta);
  }

  #reasonIn(part = 0, delta: string): void {
    if (!delta) return;
    const isNewPart = part !== this.#reasoningPart && this.#reasoning !== "";
    this.#reasoningPart = part;
    this.#reason(isNewPart ? PARAGRAPH + delta : delta);
  }

  #reason(delta: string): void {
    if (!delta) return;
    this.#reasoning += delta;
    this.#listeners.onReasoningDelta?.(delta);
  }
}
