import { isDeepStrictEqual } from "node:util";
import { connect, type RestageClient } from "restage/client";
import { chunksOf } from "../harness/answers.mjs";
import { type Ask, type Deployment, withDeployment } from "../harness/deployment.js";
import { inRepository } from "../harness/programs.js";

/** A run of one of pipelines.mjs, and the output that it must give. */
export interface Job {
  pipeline: string;
  input: string;
  output: unknown;
}

function asking(pipeline: string, ask: Omit<Ask, "tag">): Job {
  return { pipeline, input: JSON.stringify(ask), output: chunksOf(ask.chunks).join("") };
}

function numbered<Item>(count: number, item: (index: number) => Item): Item[] {
  return Array.from({ length: count }, (_, index) => item(index));
}

export const JOBS = {
  chain: (stages: number): Job => ({ pipeline: `chain-${stages}`, input: "x", output: "x" }),
  wide: (stages: number): Job => ({
    pipeline: `wide-${stages}`,
    input: "x",
    output: Object.fromEntries(numbered(stages, (index) => [`stage-${index}`, "x"])),
  }),
  map: (items: number): Job => ({
    pipeline: "map",
    input: `${items}`,
    output: numbered(items, (index) => `item ${index}`),
  }),
  loop: (rounds: number): Job => ({ pipeline: "loop", input: `${rounds}`, output: `${rounds}` }),
  payload: (bytes: number): Job => ({ pipeline: "chain-2", input: "x".repeat(bytes), output: "x".repeat(bytes) }),
  answer: (chunks: number, chunkMs = 0): Job => asking("answer", { chunks, chunkMs }),
  tools: (toolRounds: number): Job => asking("tools", { chunks: 10, toolRounds }),
};

export function checkOutput(job: Job, output: unknown): void {
  if (!isDeepStrictEqual(output, job.output)) throw new Error(`"${job.pipeline}" gave the wrong output.`);
}

/** Gives `use` a worker that serves the jobs, and a client of it in this process. */
export function withJobWorker(
  limitMs: number,
  use: (client: RestageClient, deployment: Deployment) => Promise<void>,
): Promise<void> {
  const connected = async (deployment: Deployment): Promise<void> => {
    await using client = await connect({ address: deployment.env.TEMPORAL_ADDRESS });
    await use(client, deployment);
  };
  return withDeployment("restage", connected, { workerModule: inRepository("bench/growth/worker.mjs"), limitMs });
}
