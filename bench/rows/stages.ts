import type { Contender } from "../harness/contenders.js";
import { type Workflow, withDeployment } from "../harness/deployment.js";
import { percentile } from "../harness/waiting.js";
import type { Row } from "./row.js";

const AT_ONCE = 20;

/** Five stages in a chain that take no time: first one run at a time, then 20 at a time. */
export function stagesRow(workflow: Workflow, contenders: readonly Contender[]): Row {
  const ask = { tag: workflow, chunks: workflow === "fiveModels" ? 1 : 0 };
  return {
    contenders,
    measure: (contender, quick) =>
      withDeployment(contender, async ({ client }) => {
        const load = (runs: number, atOnce: number) =>
          client.call("runMany", workflow, ask, { runs: quick ? Math.ceil(runs / 10) : runs, atOnce });
        await load(100, AT_ONCE);
        const { latencies } = await load(101, 1);
        const busy = await load(400, AT_ONCE);
        return {
          "latency p50 (ms)": percentile(latencies, 0.5),
          "runs a second": (busy.latencies.length * 1_000) / busy.ms,
        };
      }),
  };
}
