import { type Notation, notationShown } from "./cells.js";
import type { CsvHeader } from "./csv-header.js";
import { quoteAll } from "./csv-header.js";

export interface DataRecord {
  line: number;
  cells: string[];
}

/** For each way of writing: the first cell of a column that can be read in no other. */
type Witnesses = Partial<Record<"." | "," | "dmy" | "mdy", string>>;

export interface ColumnNotations {
  /** By position. */
  notations: Notation[];
  notices: string[];
}

/** Reads the whole file to learn how each column writes numbers and dates, where `given` leaves that open. */
export async function settleColumns(
  records: AsyncIterable<DataRecord>,
  { columns, titles }: CsvHeader,
  given: Notation,
): Promise<ColumnNotations> {
  const found = columns.map((): Witnesses => ({}));
  const watched = columns.flatMap((column, index) =>
    column?.field.options.some(({ type, format }) => type === "number" || type === "integer" || format === "date")
      ? { index, field: column.field, witnesses: found[index] ?? {} }
      : [],
  );
  if (watched.length > 0 && (given.decimals.length > 1 || given.dateOrders.length > 1)) {
    for await (const { line, cells } of records) {
      for (const { index, field, witnesses } of watched) {
        const cell = cells[index] ?? "";
        const shown = notationShown(cell, field);
        if (shown) witnesses[shown] ??= `${quoteAll([cell.trim()])} on line ${line}`;
      }
    }
  }
  const notations = found.map((witnesses) => notationOf(witnesses, given));
  const notices = notations.flatMap(({ decimalConflict, dateConflict }, index) =>
    [decimalConflict, dateConflict].flatMap((conflict) =>
      conflict ? `Column "${titles[index]}" ${conflict}. Its cells that can be read both ways are refused.` : [],
    ),
  );
  return { notations, notices };
}

function notationOf(witnesses: Witnesses, given: Notation): Notation {
  const decimals = given.decimals.filter((decimal) => witnesses[decimal]);
  const dateOrders = given.dateOrders.filter((order) => witnesses[order]);
  return {
    ...given,
    ...(decimals.length === 1 && { decimals }),
    ...(dateOrders.length === 1 && { dateOrders }),
    ...(decimals.length > 1 && {
      decimalConflict: `has a decimal point in ${witnesses["."]} and a decimal comma in ${witnesses[","]}`,
    }),
    ...(dateOrders.length > 1 && {
      dateConflict: `has the day first in ${witnesses.dmy} and the month first in ${witnesses.mdy}`,
    }),
  };
}
