import { BatchError } from "./batch-error.js";
import { type Dialect, readCsvRecords } from "./csv-records.js";
import type { InputField, InputFields } from "./input-fields.js";
import { NOT_UTF8, type TextFile } from "./lines.js";

export interface CsvHeader extends Dialect {
  line: number;
  titles: string[];
  /** By position. A column that the input does not take has none. */
  columns: ({ name: string; field: InputField } | undefined)[];
}

const DELIMITERS = [",", ";", "\t", "|"];

/** A title, a note or Excel's `sep=;` may stand above the header. */
const RECORDS_SEARCHED = 20;

/** Finds the line, and the delimiter, that name the most of the input's fields. Throws if no row could be read by it. */
export async function findHeader(file: TextFile, fields: InputFields, delimiter?: string): Promise<CsvHeader> {
  const { path } = file;
  const candidates: CsvHeader[] = [];
  let isUtf8 = true;
  for (const tried of delimiter ? [delimiter] : DELIMITERS) {
    let left = fields.named.size > 0 ? RECORDS_SEARCHED : 1;
    for await (const record of readCsvRecords(file, { delimiter: tried })) {
      if ("cells" in record) candidates.push(asHeader(record.cells, record.line, tried, fields));
      else if (record.remedy === NOT_UTF8.remedy) isUtf8 = false;
      if (--left === 0) break;
    }
  }
  const matches = (header: CsvHeader) => [...fields.named.keys()].filter((name) => hasColumn(header, name)).length;
  const [best] = candidates.sort(
    (a, b) => matches(b) - matches(a) || a.line - b.line || b.titles.length - a.titles.length,
  );
  const missing = [...fields.named]
    .filter(([name, field]) => !best || matches(best) === 0 || (field.required && !hasColumn(best, name)))
    .map(([name]) => name);
  if (!best || missing.length > 0) {
    if (!isUtf8) throw new BatchError(`${path}: ${NOT_UTF8.problem}`, NOT_UTF8.remedy);
    const found = best ? `Line ${best.line} has ${quoteAll(best.titles)}.` : "The file has no rows.";
    throw new Error(`${path} needs a header that names ${quoteAll(missing) || "its columns"}. ${found}`);
  }
  const names = best.columns.flatMap((column) => column?.name ?? []);
  const twice = names.find((name, index) => names.indexOf(name) !== index);
  if (twice) throw new Error(`${path}, line ${best.line}: two columns stand for "${twice}". Rename or remove one.`);
  return best;
}

function asHeader(cells: string[], line: number, delimiter: string, fields: InputFields): CsvHeader {
  const titles = cells.map((cell) => cell.trim());
  const columns = titles.map((title) => {
    const name = fields.named.has(title)
      ? title
      : ([...fields.named.keys()].find((key) => fold(key) === fold(title)) ?? title);
    const field = fields.named.get(name) ?? fields.others;
    return title && field ? { name, field } : undefined;
  });
  const padded = delimiter !== "\t" && cells.length > 1 && cells.slice(1).every((cell) => cell.startsWith(" "));
  return { delimiter, padded, line, titles, columns };
}

function hasColumn(header: CsvHeader, name: string): boolean {
  return header.columns.some((column) => column?.name === name);
}

/** "Customer ID", "customer_id" and "customerId" are one name. */
function fold(name: string): string {
  return name
    .normalize("NFKC")
    .toLowerCase()
    .replace(/[\s"_-]/g, "");
}

export function quoteAll(names: string[]): string {
  return names.map((name) => JSON.stringify(name.slice(0, 60))).join(", ");
}
