import { setTimeout as sleep } from "node:timers/promises";
import { figure, tableHead, tableLine } from "../report/table.js";
import { checkOutput, JOBS, withJobWorker } from "./jobs.js";

const MIX = [JOBS.answer(50, 20), JOBS.chain(2), JOBS.tools(2), JOBS.map(3)];
const RUN_EVERY_MS = 100;
const SAMPLES = 20;

/** Holds one worker under a steady load, and prints its memory as time goes by. Only the main thread is collected first. */
export function soak(minutes: number): Promise<void> {
  const durationMs = minutes * 60_000;
  return withJobWorker(durationMs + 300_000, async (client, { worker }) => {
    const startedAt = Date.now();
    const at = (ms: number): Promise<void> =>
      sleep(Math.max(0, startedAt + ms - Date.now()), undefined, { ref: false });
    let runs = 0;

    // Each kind of job has its own lane and timetable, so a slow worker meets less load, not a growing queue.
    const lanes = MIX.map(async (job, lane) => {
      for (let turn = lane; Date.now() < startedAt + durationMs; turn += MIX.length) {
        await at(turn * RUN_EVERY_MS);
        const run = await client.start(job.pipeline, job.input, { live: true });
        checkOutput(job, (await run.result()).output);
        runs++;
      }
    });
    async function report(): Promise<void> {
      console.log(
        tableHead(["Minute", "Runs so far", "RSS (MB)", "Of it, young generation", "Main heap", "Workflow heap"]),
      );
      for (let sample = 0; sample <= SAMPLES; sample++) {
        await at((sample * durationMs) / SAMPLES);
        const { rssMb, youngMb, mainMb, workflowMb } = await worker.call("memory");
        console.log(tableLine([(sample * minutes) / SAMPLES, runs, rssMb, youngMb, mainMb, workflowMb].map(figure)));
      }
    }
    await Promise.all([report(), ...lanes]);
  });
}
