import type { Response, ResponseOutputItem } from "openai/resources/responses/responses";

/** The items that a stream carried, for the servers and gateways whose last event leaves some or all of them out. */
export class StreamedOutput {
  readonly #done: ResponseOutputItem[] = [];
  /** The text of each message, for a stream that ends none of them. */
  readonly #messages: { text: string; phase?: unknown }[] = [];
  #beganCall = false;

  begin(item: ResponseOutputItem | undefined): void {
    if (item?.type === "message") this.#messages.push({ text: "", phase: item.phase });
    if (item?.type === "function_call") this.#beganCall = true;
  }

  write(delta: string): void {
    const message = this.#messages.at(-1);
    if (message) message.text += delta;
    else this.#messages.push({ text: delta });
  }

  end(item: ResponseOutputItem | undefined): void {
    if (item) this.#done.push(item);
  }

  /** The last event's response, with whatever only the stream had. Every event before it must have been read. */
  complete(response: Response): Response {
    if (!Array.isArray(response.output) || response.status === "failed") return response;
    const items = (response.output.length < this.#done.length ? this.#done : response.output).map((item) =>
      this.#withEncryptedContent(item),
    );
    const has = (type: string) => items.some((item) => item?.type === type);
    if (this.#beganCall && !has("function_call") && response.status === "completed") {
      const error = {
        code: "server_error",
        message: "the response began a function call, and ended without it.",
      } as const;
      return { ...response, status: "failed", error };
    }
    const written = has("message") ? [] : this.#messages.filter(({ text }) => text !== "");
    // `checkOutput` takes a message whose content is a string, which the SDK's type does not.
    const messages = written.map(({ text, phase }) => ({ type: "message", content: text, phase }) as never);
    return { ...response, output: [...items, ...messages] };
  }

  #withEncryptedContent(item: ResponseOutputItem): ResponseOutputItem {
    if (item?.type !== "reasoning" || !item.id) return item;
    const done = this.#done.find(({ id }) => id === item.id);
    const encrypted_content = done?.type === "reasoning" && done.encrypted_content;
    return encrypted_content ? { ...item, encrypted_content } : item;
  }
}
