import { proxyActivities } from "@temporalio/workflow";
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
export const wait = (prompt) => patient.stream(prompt);
export const fiveModels = (prompt) => fiveTimes(() => quick.ask(prompt));
export const fiveSteps = () => fiveTimes(() => quick.step());
