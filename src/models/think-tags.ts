/** How models mark their reasoning when the server leaves it in the text. */
const TAGS = [
  ["<think>", "</think>"],
  ["<thinking>", "</thinking>"],
  ["<thought>", "</thought>"],
  ["[THINK]", "[/THINK]"],
] as const;

export interface SplitText {
  reasoning: string;
  text: string;
}

/**
 * Takes reasoning in tags off the front of an answer, however the answer is cut into chunks. A tag later in the text is
 * part of the answer. White space around the reasoning is dropped, and an answer without tags is not changed.
 */
export class ThinkSplitter {
  #place: "before" | "inside" | "answer" = "before";
  /** Set once a tag has opened. */
  #closingTag = "";
  #hasReasoning = false;
  /** What cannot be passed on until more has come: white space, and what may be the start of a tag. */
  #held = "";

  /** Gives what the chunk adds to the reasoning and to the answer. Either may be empty. */
  push(chunk: string): SplitText {
    if (this.#place === "answer") return { reasoning: "", text: chunk };
    this.#held += chunk;
    let reasoning = "";
    for (;;) {
      if (this.#place === "inside") reasoning += this.#readReasoning();
      if (this.#place === "inside") return { reasoning, text: "" };
      const start = this.#held.trimStart();
      const tag = TAGS.find(([opening]) => start.startsWith(opening));
      if (!tag) {
        const isUndecided = TAGS.some(([opening]) => opening.startsWith(start));
        return { reasoning, text: isUndecided ? "" : this.end().text };
      }
      this.#place = "inside";
      this.#closingTag = tag[1];
      this.#held = start.slice(tag[0].length);
    }
  }

  /** Gives what was still held. Reasoning whose tag never closed is not an answer. */
  end(): SplitText {
    const rest =
      this.#place === "inside"
        ? { reasoning: this.#trimmed(this.#held), text: "" }
        : { reasoning: "", text: this.#closingTag ? this.#held.trimStart() : this.#held };
    this.#place = "answer";
    this.#held = "";
    return rest;
  }

  #readReasoning(): string {
    const held = this.#held;
    const closesAt = held.indexOf(this.#closingTag);
    if (closesAt >= 0) {
      this.#place = "before";
      this.#held = held.slice(closesAt + this.#closingTag.length);
      return this.#trimmed(held.slice(0, closesAt));
    }
    const mayCloseAt = held.lastIndexOf(this.#closingTag.charAt(0));
    const mayClose = mayCloseAt >= 0 && this.#closingTag.startsWith(held.slice(mayCloseAt));
    const certain = (mayClose ? held.slice(0, mayCloseAt) : held).trimEnd();
    this.#held = held.slice(certain.length);
    return this.#trimmed(certain);
  }

  #trimmed(reasoning: string): string {
    const trimmed = this.#hasReasoning ? reasoning.trimEnd() : reasoning.trim();
    this.#hasReasoning ||= trimmed !== "";
    return trimmed;
  }
}

/** What `ThinkSplitter` makes of a whole text. */
export function splitThinking(whole: string): SplitText {
  const splitter = new ThinkSplitter();
  const [most, rest] = [splitter.push(whole), splitter.end()];
  return { reasoning: most.reasoning + rest.reasoning, text: most.text + rest.text };
}

/**
 * Some chat templates put `<think>` in the prompt, so the model writes only `</think>`, which shows too late for a
 * stream. So that an answer about the tag stays whole, it counts only outside code, and not where it stands as a word
 * of a sentence does. Where JSON was asked for, it counts only before that.
 */
export function splitUnopenedThinking(whole: string, wantsJson: boolean): SplitText | undefined {
  const closing = (wantsJson ? /<\/think>(?=\s*[{`])/ : /(?<![ `"'])<\/think>(?![ `"'.,])/).exec(whole);
  if (!closing) return undefined;
  const reasoning = whole.slice(0, closing.index).trim();
  const isInCode = reasoning.split("```").length % 2 === 0;
  if (isInCode || reasoning.includes("<think>") || (wantsJson && reasoning.startsWith("{"))) return undefined;
  return { reasoning, text: whole.slice(closing.index + closing[0].length).trimStart() };
}
