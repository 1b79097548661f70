// Each test fails when an upgrade of the Temporal SDK changes something that src/temporal/sdk-internals.ts relies on.
import { join } from "node:path";
import { NativeConnection, Worker } from "@temporalio/worker";
import { input, pipeline, stage } from "restage";
import { folderStorage } from "restage/client";
import { workflowBundle } from "restage/worker";
import { expect } from "vitest";
import { z } from "zod";
import { decodePayload, localActivityResult, SURVIVE_PAUSES } from "../../src/temporal/sdk-internals.js";
import { test } from "../support/rig.js";

const large = "x".repeat(100_000);
const p = pipeline("p", {
  version: "1",
  input: input(z.null()),
  output: stage("quick", { local: true, run: () => large }),
});

test("a local activity's marker is read, and its payload decoded through storage", async ({ rig }) => {
  const dataConverter = { externalStorage: folderStorage(join(rig.dir, "payloads")) };
  await rig.serve([p], { dataConverter });
  const client = await rig.connect({ dataConverter });
  const run = await client.start(p, null);
  await run.result();

  // Without storage, this client gets the references as they stand in history.
  const { history } = await rig.client.temporal.workflowService.getWorkflowExecutionHistory({
    namespace: "default",
    execution: { workflowId: run.id },
  });
  const markers = history.events.flatMap((event) => localActivityResult(event) ?? []);
  expect(markers.map(({ type }) => type)).toEqual(["restage:plan", "quick"]);
  const { id: activityId, result } = markers[1];
  expect(result.data.length).toBeLessThan(1_000);
  const context = { type: "activity", namespace: "default", workflowId: run.id, activityId, isLocal: true } as const;
  expect(await decodePayload(client.temporal, result, context)).toMatchObject({ facts: [{ value: large }] });
});

test("the SDK takes the option that keeps it from interrupting a paused workflow", async ({ rig }) => {
  await rig.serve([p]);
  const connection = await NativeConnection.connect({ address: rig.address });
  const worker = await Worker.create({ connection, taskQueue: rig.taskQueue, workflowBundle, ...SURVIVE_PAUSES });
  await worker.runUntil(async () => expect(worker.options.isolateExecutionTimeoutMs).toBe(3_600_000));
  await connection.close();
});
