import type { JsonSchema } from "../models/strict-schema/shape.js";
import type { Problem } from "./batch-error.js";
import { type Notation, parseCell, parseJson } from "./cells.js";
import { type CsvHeader, findHeader, quoteAll } from "./csv-header.js";
import { readCsvRecords } from "./csv-records.js";
import { inputFields } from "./input-fields.js";
import { NOT_UTF8, readLines, type TextFile } from "./lines.js";
import type { Position } from "./result-line.js";

type Content = { input: unknown } | (Problem & { column?: string });

export type Row = Position & Content;

export interface RowsOptions {
  /** Such as `windows-1252`. Default UTF-8, or what a byte order mark says. */
  encoding?: string;
  /** One character. Default: the one of `,` `;` `|` and tab that makes the header name the input's fields. */
  delimiter?: string;
  /** Default: a number that could be read both ways fails its row. */
  decimal?: "." | ",";
  /** Default: a date that could be read both ways fails its row. */
  dateOrder?: "dmy" | "mdy";
}

export interface RowsFile {
  /** What is in the file and is not read, for the user to hear. */
  notices: string[];
  /** Reads the file from its start, one row in memory at a time. A bad row is given with its problem. */
  read(): AsyncGenerator<Row>;
}

/** Throws when no row of the file could be read, as for a CSV file that lacks a required column. */
export async function openRows(path: string, inputSchema: JsonSchema, options: RowsOptions = {}): Promise<RowsFile> {
  const file = { path, encoding: options.encoding };
  if (/\.(jsonl|ndjson|json)$/i.test(path)) return { notices: [], read: () => jsonRows(file) };
  if (!/\.(csv|tsv|txt)$/i.test(path)) throw new Error(`${path}: the rows must be in a .csv, .tsv or .jsonl file.`);

  const header = await findHeader(file, inputFields(inputSchema), options.delimiter);
  const notation: Notation = {
    decimals: options.decimal ? [options.decimal] : [".", ","],
    dateOrders: options.dateOrder ? [options.dateOrder] : ["dmy", "mdy"],
    // Spreadsheets separate with semicolons where the comma is the decimal mark.
    prefersPoint: header.delimiter === ",",
  };
  const unused = header.titles.filter((title, index) => title && !header.columns[index]);
  const notices = [
    ...(header.line > 1 ? [`The header is on line ${header.line}. What is above it is not read.`] : []),
    ...(unused.length > 0 ? [`The pipeline's input has no field for these columns: ${quoteAll(unused)}.`] : []),
  ];
  return { notices, read: () => csvRows(file, header, notation) };
}

async function* jsonRows(file: TextFile): AsyncGenerator<Row> {
  let row = 0;
  for await (const { number: line, text, isUtf8 } of readLines(file)) {
    if (row === 0 && text.trim() === "[") {
      throw new Error(`${file.path} is one JSON array. Put each row on a line of its own, as jq -c ".[]" does.`);
    }
    if (!text.trim()) continue;
    const parsed = parseJson(text.trim());
    const content = "value" in parsed ? { input: parsed.value } : { problem: `the line ${parsed.problem}` };
    yield { row: ++row, line, ...(isUtf8 ? content : NOT_UTF8) };
  }
}

async function* csvRows(file: TextFile, header: CsvHeader, notation: Notation): AsyncGenerator<Row> {
  let row = 0;
  for await (const record of readCsvRecords(file, header)) {
    if (record.line <= header.line || ("cells" in record && repeatsHeader(record.cells, header))) continue;
    yield { row: ++row, line: record.line, ...("cells" in record ? rowInput(record.cells, header, notation) : record) };
  }
}

/** As where two exports were joined. In a single column the same word may well be data. */
function repeatsHeader(cells: string[], { titles }: CsvHeader): boolean {
  return titles.length > 1 && titles.every((title, index) => cells[index]?.trim() === title);
}

function rowInput(cells: string[], header: CsvHeader, notation: Notation): Content {
  if (cells.slice(header.titles.length).some((cell) => cell.trim())) {
    const counts = `${cells.length} cells, and the header has ${header.titles.length}`;
    return { problem: `the row has ${counts}. Put quotes around a cell that holds ${quoteAll([header.delimiter])}.` };
  }
  const properties: [string, unknown][] = [];
  for (const [index, target] of header.columns.entries()) {
    const [cell, column] = [cells[index], header.titles[index]];
    if (!target) continue;
    if (cell === undefined && target.field.required) return { column, problem: "the row ends before this column." };
    const parsed = parseCell(cell ?? "", target.field, notation);
    if ("problem" in parsed) return { ...parsed, column, problem: `${quoteAll([cell ?? ""])} ${parsed.problem}` };
    if (parsed.value !== undefined) properties.push([target.name, parsed.value]);
  }
  return { input: Object.fromEntries(properties) };
}
