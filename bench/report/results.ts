import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { availableParallelism, cpus, totalmem } from "node:os";
import type { Contender } from "../harness/contenders.js";
import { inRepository } from "../harness/programs.js";
import type { Figures } from "../rows/row.js";

export interface RowResult {
  title: string;
  figures: Partial<Record<Contender, Figures>>;
  failures: Partial<Record<Contender, string>>;
}

export type Results = Record<string, RowResult & { measuredAt: string; machine: string }>;

const FILE = inRepository("bench/results.json");

/** Replaces one row of bench/results.json, and gives all of them. */
export function saveRow(name: string, row: RowResult): Results {
  const results: Results = existsSync(FILE) ? JSON.parse(readFileSync(FILE, "utf8")) : {};
  const machine = `${availableParallelism()} cores of ${cpus()[0]?.model}, ${Math.round(totalmem() / 2 ** 30)} GB`;
  results[name] = { ...row, measuredAt: new Date().toISOString(), machine };
  const rounded = (_: string, value: unknown) => (typeof value === "number" ? Number(value.toFixed(2)) : value);
  writeFileSync(FILE, `${JSON.stringify(results, rounded, 2)}\n`);
  return results;
}
