// What 100 chat turns cost in input tokens, priced from the requests that the simulator received.
import { createTestEnvironment } from "restage/testing";
import {
  BUDGET,
  billedPipeline,
  breakpointBill,
  converse,
  prefixBill,
  promptTokens,
  workloads,
} from "./chat-conversations.js";

// The newer model is sent the same text as an older one, with breakpoints, so one run gives both bills.
const pipelines = (["send everything", "trim just enough", "historyBudget"] as const).map(
  (strategy) => [strategy, billedPipeline(strategy, "gpt-5.6")] as const,
);
const environment = await createTestEnvironment({ pipelines: pipelines.map(([, pipeline]) => pipeline) });
const rows = [];
try {
  for (const [conversation, workload] of Object.entries(workloads)) {
    let whole: number[] | undefined;
    for (const [strategy, pipeline] of pipelines) {
      const entries = await converse(environment, pipeline, workload);
      const tokens = promptTokens(entries);
      whole ??= tokens;
      const overBudget = whole.flatMap((size, turn) => (size > BUDGET ? tokens.slice(turn, turn + 1) : []));
      rows.push({
        conversation,
        strategy,
        "prefix pricing": prefixBill(entries),
        "GPT-5.6 pricing": breakpointBill(entries),
        "least kept": Math.round(Math.min(...overBudget)),
        "mean kept": Math.round(overBudget.reduce((sum, size) => sum + size) / overBudget.length),
        "most kept": Math.round(Math.max(...overBudget)),
      });
    }
  }
} finally {
  await environment.close();
}
console.log(`Kept: the prompt's tokens, in the turns whose whole conversation is over the budget of ${BUDGET}.`);
console.table(rows);
