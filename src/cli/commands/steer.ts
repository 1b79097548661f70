import { connect } from "../../client/index.js";
import { EXIT } from "../exit-codes.js";
import { readJson } from "../read-json.js";
import { oneLine, plainJson } from "../terminal/plain-text.js";

export async function cancel(runId: string, { json }: { json?: boolean }): Promise<number> {
  await using client = await connect();
  const run = client.get(runId);
  const { state } = await run.status();
  const requested = state === "running";
  if (requested) await run.cancel();
  const news = requested ? `Asked run ${runId} to cancel.` : `Run ${runId} has already ended: ${state}.`;
  console.log(json ? plainJson({ id: runId, state: requested ? "cancelling" : state }) : oneLine(news));
  return EXIT.ok;
}

export async function answer(runId: string, name: string, options: { value: string }): Promise<number> {
  const value = await readJson("--value", options.value);
  await using client = await connect();
  const run = client.get(runId);
  const { waiting } = await run.status();

  // A stage's name stands for its one open approval. The items of a large map are not listed, but can be answered.
  const open = waiting.filter(({ stageId }) => stageId === name).map(({ approvalId }) => approvalId);
  if (open.length > 1) throw new Error(`Stage "${name}" waits for several answers. Name one: ${open.join(", ")}`);
  const approvalId = open[0] ?? name;
  await run.answer(approvalId, value);
  console.log(oneLine(`Answered ${approvalId}.`));
  return EXIT.ok;
}
