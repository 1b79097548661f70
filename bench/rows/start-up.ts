import { execa } from "execa";
import { ALL_CONTENDERS } from "../harness/contenders.js";
import { withDeployment } from "../harness/deployment.js";
import { CLI, inRepository } from "../harness/programs.js";
import { medianOf, timed } from "../harness/waiting.js";
import type { Row } from "./row.js";

async function timeWorkerCommand(env: Record<string, string>): Promise<number> {
  const startedAt = performance.now();
  const file = inRepository("bench/contenders/restage/pipelines.mjs");
  const command = execa(process.execPath, [CLI, "worker", file], { env, all: true, reject: false });
  let ms: number | undefined;
  for await (const line of command.iterable({ from: "all" })) {
    if (!line.includes("Worker ready")) continue;
    ms = performance.now() - startedAt;
    command.kill("SIGKILL");
  }
  if (ms === undefined) throw new Error(`restage worker did not start.\n${(await command).all}`);
  return ms;
}

/** From spawning a worker's process until it is connected and serving, with workflows bundled beforehand. */
export const startUp: Row = {
  contenders: ALL_CONTENDERS,
  measure: (contender, quick) =>
    withDeployment(contender, async ({ worker, loadWorker, env }) => {
      const times = quick ? 1 : 3;
      let current = worker;
      const ready = await medianOf(times, async () => {
        await current.kill();
        return timed(async () => {
          current = await loadWorker();
          await current.call("serve");
        });
      });
      if (contender !== "restage") return { "worker ready (ms)": ready };
      return {
        "worker ready (ms)": ready,
        "`restage worker` ready (ms)": await medianOf(times, () => timeWorkerCommand(env)),
        "`restage --help` (ms)": await medianOf(times * 3, () => timed(() => execa(process.execPath, [CLI, "--help"]))),
      };
    }),
};
