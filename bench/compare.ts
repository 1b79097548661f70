import { ALL_CONTENDERS, type Contender } from "./harness/contenders.js";
import { saveChart } from "./report/chart.js";
import { type RowResult, saveRow } from "./report/results.js";
import { resultLines, resultsHead } from "./report/table.js";
import { ROWS } from "./rows/index.js";

/** Prints each row as it is measured. Only full rows at full size are saved. Says whether every contender finished. */
export async function compare(names: string[], contenders: Contender[], quick: boolean): Promise<boolean> {
  const rows = Object.entries(ROWS).filter(([name]) => names.includes(name));
  let finished = true;
  console.log(resultsHead(contenders));
  for (const [name, row] of rows) {
    const result: RowResult = { title: row.title, figures: {}, failures: {} };
    const measure = async (contender: Contender): Promise<void> => {
      try {
        result.figures[contender] = await row.measure(contender, quick);
      } catch (error) {
        console.error(`${name}, ${contender}:`, error);
        result.failures[contender] = String(error).split("\n")[0];
        finished = false;
      }
    };
    const entrants = row.contenders.filter((contender) => contenders.includes(contender));
    const startedAt = performance.now();
    while (entrants.length > 0) await Promise.all(entrants.splice(0, row.atOnce ?? 1).map(measure));
    console.error(`${name} took ${Math.round((performance.now() - startedAt) / 1_000)} s.`);
    console.log(resultLines(result, contenders));
    if (!quick && contenders.length === ALL_CONTENDERS.length) saveChart(saveRow(name, result));
  }
  return finished;
}
