import type { Citation } from "../protocol/transcript.js";
import { cleanCitation, sourceOf } from "./citations.js";
import type { LlmRequest, LlmResponse } from "./model.js";
import type { AnswerScrubber } from "./secrets.js";

export type Listeners = Pick<LlmRequest, "onTextDelta" | "onReasoningDelta" | "onCitation">;
type Shown = Pick<LlmResponse, "reasoning" | "citations">;

/** Stands between the parts of a model's reasoning, and between the reasoning of two rounds. */
export const PARAGRAPH = "\n\n";

/** The part of `whole` that has yet to be passed on. It is empty where the two disagree. */
export function remainder(whole: string, passedOn: string): string {
  return whole.startsWith(passedOn) ? whole.slice(passedOn.length) : "";
}

/** One round's way into a feed. */
export interface RoundFeed {
  /** For the provider to call. */
  listeners: Listeners;
  /** Passes on what is still held back, and whatever of `whole` the provider did not stream. */
  end(whole?: Shown): void;
}

/**
 * Passes a call's text, reasoning and citations on to its caller, without secrets and with each source once.
 * The response's reasoning and citations are what was passed on, so the two cannot differ.
 */
export class AnswerFeed {
  readonly #caller: Listeners;
  readonly #citations = new Map<string | undefined, Citation>();
  #reasoning = "";

  constructor(caller: Listeners) {
    this.#caller = caller;
  }

  get shown(): Shown {
    return {
      ...(this.#reasoning !== "" && { reasoning: this.#reasoning }),
      ...(this.#citations.size > 0 && { citations: [...this.#citations.values()] }),
    };
  }

  round(scrubber: AnswerScrubber): RoundFeed {
    const { onTextDelta, onReasoningDelta } = this.#caller;
    const text = onTextDelta && scrubber.stream(onTextDelta);
    let separator = this.#reasoning === "" ? "" : PARAGRAPH;
    const reasoning = scrubber.stream((delta) => {
      const chunk = separator + delta;
      separator = "";
      this.#reasoning += chunk;
      onReasoningDelta?.(chunk);
    });
    let streamed = "";
    const reason = (delta: string) => {
      streamed += delta;
      if (delta) reasoning.push(delta);
    };
    const cite = (citation: Citation) => this.#cite(scrubber.json(citation));
    return {
      listeners: { onTextDelta: text?.push, onReasoningDelta: reason, onCitation: cite },
      end(whole = {}) {
        reason(remainder(whole.reasoning ?? "", streamed));
        reasoning.end();
        text?.end();
        whole.citations?.forEach(cite);
      },
    };
  }

  #cite(given: Citation): void {
    const citation = cleanCitation(given);
    if (!citation || this.#citations.has(sourceOf(citation))) return;
    this.#citations.set(sourceOf(citation), citation);
    this.#caller.onCitation?.(citation);
  }
}
