import { CsvError, parse } from "csv-parse/sync";
import type { Problem } from "./batch-error.js";
import { type Line, NOT_UTF8, readLines, type TextFile } from "./lines.js";

export interface Dialect {
  delimiter: string;
  /** A space follows each delimiter, and is no part of the cell. */
  padded?: boolean;
}

export type CsvRecord = { line: number } & ({ cells: string[] } | Problem);

/** How far to look for the end of a quoted cell before taking its opening quote for a mistake. */
const MAX_RECORD_CHARACTERS = 32_000_000;

/**
 * The records of a CSV file, blank ones left out. They are parsed one by one, because a streaming parser lets a
 * quote that is never closed swallow the rows after it.
 */
export async function* readCsvRecords(file: TextFile, dialect: Dialect): AsyncGenerator<CsvRecord> {
  const source = readLines(file);
  const putBack: Line[] = [];
  const next = async (): Promise<Line | undefined> => putBack.pop() ?? (await source.next()).value;
  try {
    for (let first = await next(); first; first = await next()) {
      let lines = [first];
      let cells = parseRecord(first.text, dialect, true);
      if (!cells) {
        lines = await untilQuotesPair(first, next);
        cells = parseRecord(lines.map((line) => line.text).join(""), dialect, false);
      }
      if (!cells) {
        for (const line of lines.slice(1).reverse()) putBack.push(line);
        yield { line: first.number, problem: 'a quote is never closed. Inside a quoted cell, write a quote as "".' };
      } else if (lines.some((line) => !line.isUtf8)) yield { line: first.number, ...NOT_UTF8 };
      else if (cells.some((cell) => cell.trim())) yield { line: first.number, cells };
    }
  } finally {
    await source.return(undefined);
  }
}

async function untilQuotesPair(first: Line, next: () => Promise<Line | undefined>): Promise<Line[]> {
  const lines = [first];
  for (let quotes = countQuotes(first), size = 0; quotes % 2 === 1 && size < MAX_RECORD_CHARACTERS;) {
    const line = await next();
    if (!line) break;
    lines.push(line);
    quotes += countQuotes(line);
    size += line.text.length;
  }
  return lines;
}

function countQuotes(line: Line): number {
  return line.text.split('"').length - 1;
}

/** `strayQuotes` lets a cell such as `5" pipe` through, which is safe only within one line. */
function parseRecord(text: string, { delimiter, padded }: Dialect, strayQuotes: boolean): string[] | undefined {
  try {
    const records = parse(text, { delimiter, ltrim: padded, relax_quotes: strayQuotes });
    return records.length > 1 ? undefined : (records[0] ?? []);
  } catch (error) {
    if (error instanceof CsvError) return undefined;
    throw error;
  }
}
