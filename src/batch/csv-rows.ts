import { isDeepStrictEqual } from "node:util";
import type { JsonSchema } from "../models/strict-schema/shape.js";
import { type Notation, parseCell } from "./cells.js";
import { type DataRecord, settleColumns } from "./column-notation.js";
import { type CsvHeader, findHeader, quoteAll } from "./csv-header.js";
import { type CsvRecord, readCsvRecords } from "./csv-records.js";
import { inputFields } from "./input-fields.js";
import type { TextFile } from "./lines.js";
import type { Row, RowContent, Rows, RowsOptions } from "./row.js";

export async function openCsv(
  file: TextFile,
  inputSchema: JsonSchema,
  options: RowsOptions,
): Promise<Pick<Rows, "notices" | "read">> {
  const header = await findHeader(file, inputFields(inputSchema), options.delimiter);
  const given: Notation = {
    decimals: options.decimal ? [options.decimal] : [".", ","],
    dateOrders: options.dateOrder ? [options.dateOrder] : ["dmy", "mdy"],
    // Spreadsheets separate with semicolons where the comma is the decimal mark.
    prefersPoint: header.delimiter === ",",
  };
  const { notations, notices: conflicts } = await settleColumns(soundRecords(file, header), header, given);
  const isSettled = notations.some((notation) => !isDeepStrictEqual(notation, given));
  const unused = header.titles.filter((title, index) => title && !header.columns[index]);
  const notices = [
    ...(header.line > 1 ? [`The header is on line ${header.line}. What is above it is not read.`] : []),
    ...(unused.length > 0 ? [`The pipeline's input has no field for these columns: ${quoteAll(unused)}.`] : []),
    ...conflicts,
  ];

  function contentOf(cells: string[]): RowContent & Pick<Row, "atFaceValue"> {
    const content = rowInput(cells, header, (index) => notations[index] ?? given);
    const alone = isSettled ? rowInput(cells, header, () => given) : content;
    return "input" in alone && !isDeepStrictEqual(alone, content) ? { ...content, atFaceValue: alone.input } : content;
  }
  async function* read(): AsyncGenerator<Row> {
    let row = 0;
    for await (const record of dataRecords(file, header)) {
      yield { row: ++row, line: record.line, ...("cells" in record ? contentOf(record.cells) : record) };
    }
  }
  return { notices, read };
}

async function* dataRecords(file: TextFile, header: CsvHeader): AsyncGenerator<CsvRecord> {
  for await (const record of readCsvRecords(file, header)) {
    if (record.line > header.line && !("cells" in record && repeatsHeader(record.cells, header))) yield record;
  }
}

/** Leaves out records whose cells may stand in the wrong columns. */
async function* soundRecords(file: TextFile, header: CsvHeader): AsyncGenerator<DataRecord> {
  for await (const record of dataRecords(file, header)) {
    if ("cells" in record && !hasExtraCells(record.cells, header)) yield record;
  }
}

function hasExtraCells(cells: string[], { titles }: CsvHeader): boolean {
  return cells.slice(titles.length).some((cell) => cell.trim());
}

/** As where two exports were joined. In a single column the same word may well be data. */
function repeatsHeader(cells: string[], { titles }: CsvHeader): boolean {
  return titles.length > 1 && titles.every((title, index) => cells[index]?.trim() === title);
}

function rowInput(cells: string[], header: CsvHeader, notationOf: (index: number) => Notation): RowContent {
  if (hasExtraCells(cells, header)) {
    const counts = `${cells.length} cells, and the header has ${header.titles.length}`;
    return { problem: `the row has ${counts}. Put quotes around a cell that holds ${quoteAll([header.delimiter])}.` };
  }
  const properties: [string, unknown][] = [];
  for (const [index, target] of header.columns.entries()) {
    const [cell, column] = [cells[index], header.titles[index]];
    if (!target) continue;
    if (cell === undefined && target.field.required) return { column, problem: "the row ends before this column." };
    const parsed = parseCell(cell ?? "", target.field, notationOf(index));
    if ("problem" in parsed) return { ...parsed, column, problem: `${quoteAll([cell ?? ""])} ${parsed.problem}` };
    if (parsed.value !== undefined) properties.push([target.name, parsed.value]);
  }
  return { input: Object.fromEntries(properties) };
}
