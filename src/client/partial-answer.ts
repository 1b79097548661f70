import { isDeepStrictEqual } from "node:util";
import { JSONParser, type ParsedElementInfo } from "@streamparser/json";
import type { z } from "zod";
import { PartialDecoder, type Unfinished } from "../models/strict-schema/partial.js";

/**
 * A new value is made only once the text has grown by this factor. Whoever takes a value may copy, draw or send all of
 * it, so one for each chunk would cost the square of the answer's length. This way all of them add up to 101 answers.
 */
const GROWTH = 1.01;

/** One response's text, parsed as it comes. */
export class PartialAnswer {
  /** How much text it has been given. */
  length = 0;
  private readonly parser = new JSONParser({ emitPartialTokens: true, emitPartialValues: true });
  private readonly decoder: PartialDecoder;
  private phase: "blank" | "preamble" | "json" | "ended" | "broken" = "blank";
  /** The parser's last word. It refers to the containers that the parser is filling. */
  private latest?: ParsedElementInfo;
  private shown: { value?: unknown; length: number } = { length: 0 };

  constructor(schema: z.ZodType) {
    this.decoder = new PartialDecoder(schema);
    this.parser.onValue = (latest) => {
      this.latest = latest;
      if (latest.stack.length === 0) this.phase = "ended";
    };
    // Text that is not JSON shows no more. Whether the answer is accepted is for its stage to say.
    this.parser.onError = () => {
      if (this.phase !== "ended") this.phase = "broken";
    };
  }

  whole(answer: unknown): unknown {
    return this.decoder.whole(answer);
  }

  push(text: string): void {
    this.length += text.length;
    const json = this.phase === "json" ? text : this.fromStartOfJson(text);
    if (json) this.parser.write(json);
  }

  /** The value so far, or undefined if it has not changed or it is too soon for another. */
  next(): unknown {
    const { latest, phase, shown } = this;
    if (!latest || phase === "broken") return undefined;
    if (phase !== "ended" && this.length < shown.length * GROWTH) return undefined;
    if (phase === "ended") this.latest = undefined;
    try {
      const value = this.decoder.decode(unfinishedOf(latest));
      this.shown = { value, length: this.length };
      return isDeepStrictEqual(value, shown.value) ? undefined : value;
    } catch (error) {
      // Nested deeper than the stack allows.
      if (!(error instanceof RangeError)) throw error;
      this.phase = "broken";
      return undefined;
    }
  }

  /** A model may write a code fence or a remark first. A bracket in a remark is seldom the start of an answer. */
  private fromStartOfJson(text: string): string {
    if (this.phase !== "blank" && this.phase !== "preamble") return "";
    const rest = text.trimStart();
    const start = this.phase === "blank" && rest.startsWith("[") ? 0 : rest.indexOf("{");
    if (rest) this.phase = start < 0 ? "preamble" : "json";
    return start < 0 ? "" : rest.slice(start);
  }
}

/** The chain of open containers. Of the scalar at its end only a string is kept: half a number is another number. */
function unfinishedOf({ value, key, parent, stack, partial }: ParsedElementInfo): Unfinished {
  if (stack.length === 0) return { value };
  const last = partial && typeof value === "string" ? { key: String(key), part: { value } } : undefined;
  return stack
    .slice(1)
    .reduceRight<Unfinished>((part, outer) => ({ value: outer.value, last: { key: String(outer.key), part } }), {
      value: parent,
      last,
    });
}
