import { connect } from "../../client/index.js";
import { type BatchOptions, runBatch } from "../batch/index.js";
import { oneLine } from "../terminal/plain-text.js";

export async function batch(
  pipeline: string,
  rows: string,
  options: Omit<BatchOptions, "pipeline" | "rows">,
): Promise<number> {
  await using client = await connect({ onNoWorker: (message) => console.error(oneLine(message)) });
  return await runBatch(client, { ...options, pipeline, rows });
}
