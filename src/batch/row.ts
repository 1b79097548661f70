import type { Problem } from "./batch-error.js";
import type { Position } from "./result-line.js";

export type RowContent = { input: unknown } | (Problem & { column?: string });

export type Row = Position &
  RowContent & {
    /** The input that the row gives when read by itself, if the other rows of a column change that. */
    atFaceValue?: unknown;
  };

export interface RowsOptions {
  /** Such as `windows-1252`. Default UTF-8, or what a byte order mark says. */
  encoding?: string;
  /** One character. Default: the one of `,` `;` `|` and tab that makes the header name the input's fields. */
  delimiter?: string;
  /** Default: what the column shows. If it shows none, a number that could be read both ways fails its row. */
  decimal?: "." | ",";
  /** Default: what the column shows. If it shows none, a date that could be read both ways fails its row. */
  dateOrder?: "dmy" | "mdy";
}

/** A batch's rows, wherever they come from. */
export interface Rows {
  /** What the user should hear about how they are read. */
  notices: string[];
  /** Reads them from the start, one in memory at a time. A bad row is given with its problem. */
  read(): AsyncGenerator<Row>;
  /** Throws if they are no longer the rows that were opened. */
  checkUnchanged(): void;
}
