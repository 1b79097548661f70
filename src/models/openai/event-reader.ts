import type { Response, ResponseStreamEvent } from "openai/resources/responses/responses";
import { midStream } from "../classify-error.js";
import { isCommentary, responseFailure, showsCommentary, visibleText } from "./read-response.js";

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
  readonly #onTextDelta: ((delta: string) => void) | undefined;

  constructor(onTextDelta: ((delta: string) => void) | undefined) {
    this.#onTextDelta = onTextDelta;
  }

  /** Gives the whole response when the event is its last. */
  read(event: ResponseStreamEvent): Response | undefined {
    this.cursor = event.sequence_number;
    switch (event.type) {
      case "response.output_text.delta":
        if (this.#hiddenItem === undefined || event.output_index !== this.#hiddenItem) this.#emit(event.delta);
        return undefined;
      case "response.output_item.added":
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
    this.#emit(visibleText(response).slice(this.text.length));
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
    this.#onTextDelta?.(delta);
  }
}
