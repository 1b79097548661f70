import { bundleWorkflows, CLI, inRepository, installPeers } from "./programs.js";

/** Each folder has a `worker.mjs` and a `client.mjs`. */
export const CONTENDERS = {
  restage: { title: "Restage", folder: inRepository("bench/contenders/restage") },
  temporal: { title: "Hand-written Temporal", folder: inRepository("bench/contenders/temporal") },
  "ai-sdk": { title: "@temporalio/ai-sdk", folder: inRepository("bench/peers/ai-sdk") },
  restate: { title: "Restate", folder: inRepository("bench/peers/restate") },
};

/** The script and arguments of a contender's own worker command, where it has one. It waits for `serve` as any other. */
export const WORKER_COMMANDS: Partial<Record<Contender, [script: string, args: string[]]>> = {
  restage: [CLI, ["worker", inRepository("bench/contenders/restage/held-pipelines.mjs")]],
};

export type Contender = keyof typeof CONTENDERS;

// Object.keys loses the type of the keys.
export const ALL_CONTENDERS = Object.keys(CONTENDERS) as Contender[];

/** Installs and builds what a contender needs, so that no measurement includes it. */
export async function prepare(contender: Contender): Promise<void> {
  if (contender === "ai-sdk" || contender === "restate") await installPeers();
  if (contender === "ai-sdk" || contender === "temporal")
    await bundleWorkflows(contender, CONTENDERS[contender].folder);
}
