import { execa } from "execa";
import { CLI } from "../harness/programs.js";
import { timed } from "../harness/waiting.js";
import { figure, tableHead, tableLine } from "../report/table.js";
import { checkOutput, JOBS, type Job, withJobWorker } from "./jobs.js";

export const FEATURES = {
  chain: { title: "Stages in a chain", usual: 20 },
  wide: { title: "Stages side by side", usual: 20 },
  map: { title: "Map items", usual: 50 },
  loop: { title: "Loop rounds", usual: 20 },
  payload: { title: "Payload bytes, through two stages", usual: 150_000 },
  answer: { title: "Tokens in an instant answer", usual: 2_000 },
  tools: { title: "Tool rounds", usual: 10 },
};

export type Feature = keyof typeof FEATURES;

/** Times each feature at its usual size and at ten times that. Growth above 10× is faster than the job's own. */
export function scale(features: Feature[], quick: boolean): Promise<void> {
  return withJobWorker(900_000, async (client, { env }) => {
    const ways = {
      async "`start`, `result`"(job: Job) {
        return (await (await client.start(job.pipeline, job.input)).result()).output;
      },
      async "`restage run`"(job: Job) {
        const options = { env, input: JSON.stringify(job.input) };
        return JSON.parse((await execa(process.execPath, [CLI, "run", job.pipeline, "--input", "-"], options)).stdout)
          .output;
      },
      async "a plain Temporal client"({ pipeline, input }: Job) {
        const options = { workflowId: crypto.randomUUID(), taskQueue: "restage", args: [input] };
        return (await client.temporal.workflow.execute(pipeline, options)).output;
      },
    };

    console.log(tableHead(["Feature", "Sizes", "Through", "Usual (ms)", "Ten times (ms)", "Growth"]));
    for (const feature of features) {
      const { title, usual } = FEATURES[feature];
      const size = quick ? usual / 10 : usual;
      await ways["`start`, `result`"](JOBS[feature](size));
      for (const [way, run] of Object.entries(ways)) {
        const time = (job: Job): Promise<number> => timed(async () => checkOutput(job, await run(job)));
        const [small, large] = [await time(JOBS[feature](size)), await time(JOBS[feature](size * 10))];
        const sizes = `${figure(size)} and ${figure(size * 10)}`;
        console.log(tableLine([title, sizes, way, figure(small), figure(large), `${(large / small).toFixed(1)}×`]));
      }
    }
  });
}
