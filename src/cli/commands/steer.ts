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
  await client.get(runId).answer(name, value);
  console.log(oneLine(`Answered ${name}.`));
  return EXIT.ok;
}

export async function send(runId: string, name: string, options: { value: string }): Promise<number> {
  const value = await readJson("--value", options.value);
  await using client = await connect();
  await client.get(runId).send(name, value);
  console.log(oneLine(`Sent ${name}.`));
  return EXIT.ok;
}
