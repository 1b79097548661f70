import { mkdirSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { ALL_CONTENDERS, CONTENDERS } from "../harness/contenders.js";
import { inRepository } from "../harness/programs.js";
import { TIME_LOST, TOKENS_PAID } from "../rows/crash.js";
import { WORST_TIME_LOST } from "../rows/loaded-crash.js";
import type { Results, RowResult } from "./results.js";

const FILE = inRepository("docs/images/crash.svg");
const WIDTH = 760;
const LINE = 26;
const PANEL = LINE * (ALL_CONTENDERS.length + 2);
const COLUMNS = [
  {
    label: TIME_LOST,
    worstLabel: WORST_TIME_LOST,
    title: "Time lost (median)",
    x: 200,
    width: 270,
    print: (value: number) => `${value.toFixed(1)} s`,
  },
  {
    label: TOKENS_PAID,
    title: "Tokens paid for",
    x: 560,
    width: 130,
    print: (value: number) => `${value.toFixed(1)}×`,
  },
];

const text = (x: number, y: number, content: string, weight = "normal"): string =>
  `<text x="${x}" y="${y}" font-weight="${weight}">${content}</text>`;

/** Each column has one scale for all rows, and it starts at zero. */
function panel(row: RowResult, top: number, rows: RowResult[]): string[] {
  const lineY = (index: number): number => top + LINE * (index + 1);
  const names = ALL_CONTENDERS.map((contender, index) => text(16, lineY(index), CONTENDERS[contender].title));
  const columns = COLUMNS.flatMap(({ label, worstLabel, title, x, width, print }) => {
    const largest = Math.max(...rows.flatMap(({ figures }) => Object.values(figures).map((each) => each[label] ?? 0)));
    const bars = ALL_CONTENDERS.flatMap((contender, index) => {
      const value = row.figures[contender]?.[label];
      if (value === undefined) return text(x, lineY(index), "did not finish");
      const length = Math.max(1, Math.round((value / largest) * width));
      const fill = contender === "restage" ? "#0969da" : "#afb8c1";
      const bar = `<rect x="${x}" y="${lineY(index) - 13}" width="${length}" height="17" fill="${fill}"/>`;
      const worst = worstLabel === undefined ? undefined : row.figures[contender]?.[worstLabel];
      const caption = worst === undefined ? print(value) : `${print(value)} (worst ${print(worst)})`;
      return [bar, text(x + length + 6, lineY(index), caption)];
    });
    return [text(x, top, title), ...bars];
  });
  return [text(16, top, row.title, "bold"), ...names, ...columns];
}

/** Draws the crash rows to docs/images/crash.svg. */
export function saveChart(results: Results): void {
  const rows = Object.values(results).filter(({ figures }) => figures.restage?.[TIME_LOST] !== undefined);
  if (rows.length === 0) return;
  const height = PANEL * rows.length;
  const svg = [
    `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${WIDTH} ${height}" font-family="sans-serif" font-size="12" fill="#1f2328">`,
    "<title>What a killed worker costs, in time and in tokens. Shorter is better.</title>",
    `<rect width="${WIDTH}" height="${height}" fill="#fff"/>`,
    ...rows.flatMap((row, index) => panel(row, LINE + PANEL * index, rows)),
    "</svg>\n",
  ];
  mkdirSync(dirname(FILE), { recursive: true });
  writeFileSync(FILE, svg.join("\n"));
}
