import { isUtf8 } from "node:buffer";
import { JSONParser, TokenType } from "@streamparser/json";
import { messageOf } from "../protocol/text.js";
import { parseJson } from "./cells.js";
import { NOT_UTF8, readLineParts, type TextFile } from "./lines.js";
import type { Row, RowContent } from "./row.js";

const OPENING = [TokenType.LEFT_BRACE, TokenType.LEFT_BRACKET];
const CLOSING = [TokenType.RIGHT_BRACE, TokenType.RIGHT_BRACKET];
/** As UTF-8 that is read as latin1. */
const BYTE_ORDER_MARK = /^\xef\xbb\xbf/;

/** Text follows an array that ended on the line on which it began, as in JSON lines whose rows are arrays. */
export class SeveralArrays extends Error {}

/**
 * The items of a file that is one JSON array, a few in memory at a time. It throws at a syntax error, after which no
 * item can be trusted. The streaming parser only finds the items: it would drop U+FEFF from strings, and hide bad bytes.
 */
export async function* readJsonArray(file: TextFile): AsyncGenerator<Row> {
  const parser = new JSONParser({ paths: [], keepStack: false });
  const ready: Row[] = [];
  let [row, line, depth, firstLine, lastLine] = [0, 1, 0, 0, 0];
  /** The bytes from `offset` on, as latin1, in which a character is a byte. */
  const held = { text: "", offset: 0 };
  let item: { line: number; offset: number } | undefined;

  parser.onValue = () => {};
  parser.onToken = ({ token, offset }) => {
    firstLine ||= line;
    if (depth === 1 && token !== TokenType.COMMA && token !== TokenType.RIGHT_BRACKET) item ??= { line, offset };
    else if (depth === 1 && item) {
      const bytes = Buffer.from(held.text.slice(item.offset - held.offset, offset - held.offset), "latin1");
      ready.push({ row: ++row, line: item.line, ...contentOf(bytes) });
      Object.assign(held, { text: held.text.slice(offset - held.offset), offset });
      item = undefined;
    }
    if (OPENING.includes(token)) depth++;
    if (CLOSING.includes(token)) depth--;
  };
  parser.onEnd = () => {
    lastLine = line;
  };

  for await (const part of readLineParts(file)) {
    line = part.number;
    const text = held.text ? part.latin1 : part.latin1.replace(BYTE_ORDER_MARK, "");
    held.text += text;
    try {
      parser.write(text.replace(/[\x80-\xff]/g, "?"));
    } catch (cause) {
      if (lastLine > 0 && lastLine === firstLine && line > lastLine) throw new SeveralArrays();
      const reason = lastLine
        ? "there is more after the array"
        : messageOf(cause).replace(/ (at chunk|in state).*/s, "");
      throw new Error(`${file.path}, line ${line}: this is not JSON (${reason}).`, { cause });
    }
    yield* ready.splice(0);
  }
  if (!lastLine) throw new Error(`${file.path} ends before its array is closed. It may have been cut short.`);
}

function contentOf(bytes: Buffer): RowContent {
  if (!isUtf8(bytes)) return NOT_UTF8;
  const parsed = parseJson(bytes.toString());
  return "value" in parsed ? { input: parsed.value } : { problem: `the row ${parsed.problem}` };
}
