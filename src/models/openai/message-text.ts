import { type SplitText, ThinkSplitter } from "../think-tags.js";

/**
 * Joins a response's messages into one text, the same whether they come whole or in chunks. Servers may send a message
 * twice, or begin each with all of the one before, so a message that starts by repeating the last adds only its rest.
 */
export class MessageText {
  readonly #splitter = new ThinkSplitter();
  #current = "";
  /** The message before this one, for as long as this one may turn out to repeat it. */
  #repeated = "";

  /** Ends a message. Gives what was held back of it. */
  next(): SplitText {
    const held = this.#repeated ? this.#current : "";
    this.#repeated = this.#current || this.#repeated;
    this.#current = "";
    return this.#splitter.push(held);
  }

  push(chunk: string): SplitText {
    this.#current += chunk;
    if (!this.#repeated) return this.#splitter.push(chunk);
    const [current, repeated] = [this.#current, this.#repeated];
    const agrees = repeated.startsWith(chunk, current.length - chunk.length);
    if (agrees && current.length < repeated.length) return { reasoning: "", text: "" };
    this.#repeated = "";
    return this.#splitter.push(current.startsWith(repeated) ? current.slice(repeated.length) : current);
  }

  static join(messages: string[]): SplitText {
    const joiner = new MessageText();
    const pieces = messages.flatMap((message) => [joiner.push(message), joiner.next()]);
    pieces.push(joiner.#splitter.end());
    return {
      reasoning: pieces.map(({ reasoning }) => reasoning).join(""),
      text: pieces.map(({ text }) => text).join(""),
    };
  }
}
