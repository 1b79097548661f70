// Each test fails when an upgrade of the Temporal SDK changes something that src/temporal/sdk-internals.ts relies on.
import { join } from "node:path";
import { Script } from "node:vm";
import { input, pipeline, stage } from "restage";
import { folderStorage } from "restage/client";
import { expect, vi } from "vitest";
import { z } from "zod";
import { decodePayload, localActivityResult } from "../../src/temporal/sdk-internals.js";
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

test("workflow code is run with no timeout, so a pause cannot interrupt it", async ({ rig }) => {
  using calls = vi.spyOn(Script.prototype, "runInContext");
  // In this mode workflows run in the test's own thread.
  await rig.serve([p], { debugMode: true });
  await (await rig.client.start(p, null)).result();
  expect(new Set(calls.mock.calls.map(([, options]) => options?.timeout))).toEqual(new Set([undefined]));
});
