// Every case shares one upgrade: all do their first half, the old worker is killed, and today's takes its place.
import { afterAll, beforeAll, describe, test } from "vitest";
import { closedRuns } from "./closed-runs.js";
import { type Case, type Release, startDeployment } from "./deployment.js";
import { failedRuns } from "./failed-runs.js";
import { openRuns } from "./open-runs.js";

const GROUPS = {
  "a run that release 0.1 left open is finished by today's worker": openRuns,
  "what release 0.1 finished": closedRuns,
  "a run that failed under release 0.1": failedRuns,
};

const secondHalves = new Map<Case, ReturnType<Case>>();
let deployment: Awaited<ReturnType<typeof startDeployment>> | undefined;
let today: Release;

beforeAll(async () => {
  deployment = await startDeployment();
  const old = await deployment.startOld();
  // Open runs come last: on a busy machine their short heartbeats would time out, and use up attempts.
  for (const cases of [{ ...closedRuns, ...failedRuns }, openRuns]) {
    for (const each of Object.values(cases)) secondHalves.set(each, each(old));
    // A first half that fails is reported by its own test.
    await Promise.allSettled(secondHalves.values());
  }
  await old.kill();
  today = await deployment.startToday();
}, 300_000);

afterAll(() => deployment?.close());

describe.each(Object.entries(GROUPS))("%s", (_, cases) => {
  test.concurrent.each(Object.entries(cases))("%s", async (_, each) => {
    // `beforeAll` has begun every case.
    const secondHalf = await (secondHalves.get(each) as ReturnType<Case>);
    await secondHalf(today);
  });
});
