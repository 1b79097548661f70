import { startSimulator } from "restage/testing";
import { test } from "../support/rig.js";
import { numbered } from "../support/watch.js";

test("two workers share a limit that is enforced by the second, and no refusal uses a retry", async ({
  rig,
  expect,
}) => {
  await using sim = await startSimulator({ rateLimit: { requestsPerMinute: 300, windowMs: 500 } });
  const spawn = () => rig.spawn(new URL("./fixtures/pipelines.mjs", import.meta.url), { OPENAI_BASE_URL: sim.url });
  await Promise.all([spawn(), spawn()]);
  const runs = await Promise.all(numbered(25).map((text) => rig.client.start("once", text)));
  await Promise.all(runs.map((run) => run.result()));

  expect(sim.ledger.map(({ request }) => request.user).sort()).toEqual(numbered(25).sort());
  // All of them may be sent before the first refusal is back. After that few are refused.
  expect(sim.requests.filter(({ status }) => status === 429).length).toBeLessThan(40);
});
