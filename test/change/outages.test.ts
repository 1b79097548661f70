import { join } from "node:path";
import { Client, Connection } from "@temporalio/client";
import { startTemporal } from "restage/testing";
import { expect, onTestFinished, vi } from "vitest";
import { freePort } from "../../src/testing/free-port.js";
import { test } from "../support/rig.js";
import { until } from "../support/watch.js";

function moveClocksForward(ms: number) {
  for (const clock of [Date, performance]) {
    const real = clock.now.bind(clock);
    const moved = vi.spyOn(clock, "now").mockImplementation(() => real() + ms);
    onTestFinished(() => moved.mockRestore());
  }
}

test("one result() rides out two outages of Temporal that are eleven minutes apart", async ({ rig }) => {
  const options = { port: await freePort(), dbFile: join(rig.dir, "temporal.db") };
  let server = await startTemporal(options);
  // Without the SDK's own retries, which would hide an outage as short as these.
  const connection = await Connection.connect({
    address: server.address,
    interceptors: [],
    channelArgs: { "grpc.initial_reconnect_backoff_ms": 100, "grpc.max_reconnect_backoff_ms": 200 },
  });
  try {
    const reads = vi.spyOn(connection.workflowService, "getWorkflowExecutionHistory").mock;
    const waits = (type: string) =>
      reads.calls.filter(([request], n) => request.waitNewEvent && reads.settledResults[n]?.type === type).length;
    const client = await rig.connect({ client: new Client({ connection }) });
    const run = await client.start("p", null);
    let outcome: unknown;
    const result = run.result().catch((error) => (outcome = error));

    async function outage() {
      await until(() => outcome || waits("incomplete") > 0);
      const before = waits("rejected");
      await server.close();
      await until(() => outcome || waits("rejected") > before);
      server = await startTemporal(options);
      await until(() => run.status().catch(() => false));
      await until(() => outcome || waits("incomplete") > 0);
    }
    await outage();
    moveClocksForward(11 * 60_000);
    await outage();

    expect(outcome).toBeUndefined();
    await client.temporal.workflow.getHandle(run.id).terminate();
    expect(await result).toMatchObject({ code: "terminated" });
  } finally {
    await connection.close();
    await server.close();
  }
});
