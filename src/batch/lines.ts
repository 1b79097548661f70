import { isUtf8 } from "node:buffer";
import { createReadStream } from "node:fs";
import { getBOMEncoding } from "@exodus/bytes/encoding-lite.js";

export interface TextFile {
  path: string;
  /** Default UTF-8. A byte order mark overrides it. */
  encoding?: string;
}

export interface Line {
  /** From 1, as an editor counts. */
  number: number;
  /** Where it starts in a UTF-8 file, in bytes. */
  offset: number;
  /** With its line ending. A byte that is not UTF-8 shows as U+FFFD. */
  text: string;
  isUtf8: boolean;
}

const AFTER_LINE_END = /(?<=\n|\r(?=[^\n]))/;

export const NOT_UTF8 = { problem: "this is not UTF-8.", remedy: "name-encoding" } as const;

/** A file's UTF-8 bytes, as latin1, in parts that never cross the end of a line. A long line comes in several. */
export async function* readLineParts(file: TextFile): AsyncGenerator<{ number: number; latin1: string }> {
  let number = 1;
  let last = "";
  for await (const chunk of utf8Chunks(file)) {
    for (const part of chunk.toString("latin1").split(AFTER_LINE_END)) {
      if (last === "\n" || (last === "\r" && part !== "\n")) number++;
      last = part.at(-1) ?? "";
      yield { number, latin1: part };
    }
  }
}

/** The lines of a file, one in memory at a time. Unlike `readline` it gives offsets, and tells which line is damaged. */
export async function* readLines(file: TextFile): AsyncGenerator<Line> {
  let number = 0;
  let end = 0;
  let rest = "";
  const line = (raw: string): Line => {
    const bytes = Buffer.from(raw, "latin1");
    end += bytes.length;
    const text = bytes.toString().replace(/^\ufeff/, "");
    return { number: ++number, offset: end - bytes.length, text, isUtf8: isUtf8(bytes) };
  };
  for await (const bytes of utf8Chunks(file)) {
    // In latin1 a character is a byte, so a chunk cannot end inside one.
    const chunk = bytes.toString("latin1");
    // A final CR may be half of a CRLF.
    const held = rest.endsWith("\r") ? "\r" : "";
    const parts = `${held}${chunk}`.split(AFTER_LINE_END);
    parts[0] = (held ? rest.slice(0, -1) : rest) + parts[0];
    rest = chunk.endsWith("\n") ? "" : (parts.pop() ?? "");
    for (const part of parts) yield line(part);
  }
  if (rest) yield line(rest);
}

async function* utf8Chunks({ path, encoding = "utf-8" }: TextFile): AsyncGenerator<Buffer> {
  let decoder: TextDecoder | undefined;
  for await (const chunk of createReadStream(path, { highWaterMark: 16_384 })) {
    decoder ??= new TextDecoder(getBOMEncoding(chunk) ?? encoding, { fatal: true });
    yield decoder.encoding === "utf-8" ? chunk : Buffer.from(decoder.decode(chunk, { stream: true }));
  }
}
