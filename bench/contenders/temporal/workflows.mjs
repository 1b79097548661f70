import { executeChild, proxyActivities } from "@temporalio/workflow";
import pMap from "p-map";
import { chunksOf, MAP_CONCURRENCY, PARALLEL_STAGES } from "../../harness/answers.mjs";
import { ACTIVITY, STREAMING_ACTIVITY } from "../temporal-settings.mjs";

const quick = proxyActivities(ACTIVITY);
const streaming = proxyActivities(STREAMING_ACTIVITY);
// A thousand calls that each heartbeat within 2 s would swamp the server, and every false timeout is paid for.
const patient = proxyActivities({ ...ACTIVITY, heartbeatTimeout: "10s" });

async function fiveTimes(activity) {
  let last;
  for (let stage = 0; stage < 5; stage++) last = await activity();
  return last;
}

export const answer = (prompt) => streaming.stream(prompt);
export const unwatched = answer;
export const wait = (prompt) => patient.stream(prompt);
export const fiveModels = (prompt) => fiveTimes(() => quick.ask(prompt));
export const fiveSteps = () => fiveTimes(() => quick.step());
export const sharedInput = (prompt) => Promise.all(chunksOf(PARALLEL_STAGES).map((chunk) => quick.echo(chunk, prompt)));
export const item = (chunk) => quick.echo(chunk);

export function map(prompt) {
  const child = (chunk) => executeChild(item, { args: [chunk] });
  return pMap(chunksOf(JSON.parse(prompt).chunks), child, { concurrency: MAP_CONCURRENCY });
}
