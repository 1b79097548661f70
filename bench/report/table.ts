import { CONTENDERS, type Contender } from "../harness/contenders.js";
import type { RowResult } from "./results.js";

/** Three significant digits, and every digit of a whole part. */
export function figure(value: number | null | undefined): string {
  if (value === undefined) return "–";
  if (value === null || !Number.isFinite(value)) return "no figure";
  return (Math.abs(value) >= 100 ? Math.round(value) : Number(value.toPrecision(3))).toLocaleString("en-US");
}

export const tableLine = (cells: readonly string[]): string => `| ${cells.join(" | ")} |`;

export const tableHead = (titles: readonly string[]): string =>
  `${tableLine(titles)}\n${tableLine(titles.map(() => "---"))}`;

export function resultsHead(contenders: readonly Contender[]): string {
  return tableHead(["Work", "Measure", ...contenders.map((contender) => CONTENDERS[contender].title)]);
}

export function resultLines({ title, figures, failures }: RowResult, contenders: readonly Contender[]): string {
  const labels = [...new Set(Object.values(figures).flatMap(Object.keys))];
  const cell = (contender: Contender, label: string): string =>
    failures[contender] ? "failed" : figure(figures[contender]?.[label]);
  return (labels.length > 0 ? labels : [""])
    .map((label, index) => tableLine([index ? "" : title, label, ...contenders.map((each) => cell(each, label))]))
    .join("\n");
}
