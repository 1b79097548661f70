import { setTimeout as sleep } from "node:timers/promises";
import { input, pipeline, stage } from "restage";
import { describe } from "vitest";
import { z } from "zod";
import { type Rig, test } from "../support/rig.js";
import { sealingCodec } from "../support/sealing-codec.mjs";
import { collect, deltas, latch, numbered, ofKind, until } from "../support/watch.js";

const FILE = new URL("./fixtures/pipelines.mjs", import.meta.url);
const chunks = numbered(10);
const CODEC_KEY = "0123456789abcdef0123456789abcdef";

/** Starts runs whose answers stop half way, and waits until their ids are saved. */
async function startHeld(rig: Rig, count: number, client = rig.client, name = "essay") {
  const rest = latch();
  rig.sim.reply({ chunks, hold: { afterChunks: 5, until: rest } });
  const runs = await Promise.all(Array.from({ length: count }, () => client.start(name, { topic: "bees" })));
  for (const run of runs) await until(async () => (await run.status()).stages.write?.responseId);
  return { runs, rest };
}

function leases(rig: Rig, state = "Running") {
  const query = `TaskQueue = "${rig.taskQueue}" AND WorkflowType = "restage:lease" AND ExecutionStatus = "${state}"`;
  return collect(rig.client.temporal.workflow.list({ query }));
}

async function pendingActivity(client, workflowId: string) {
  return (await client.temporal.workflow.getHandle(workflowId).describe()).raw.pendingActivities[0];
}

/** Waits until a beat of the worker's lease has carried each saved response. */
async function untilOnLease(rig: Rig, client = rig.client) {
  const savedAt = Date.now();
  await until(async () => {
    const open = await Promise.all((await leases(rig)).map(({ workflowId }) => pendingActivity(client, workflowId)));
    return open.some((activity) => Number(activity?.lastHeartbeatTime?.seconds) * 1_000 > savedAt);
  });
}

const readsSince = (rig: Rig, at: number) =>
  new Set(rig.sim.requests.filter((request) => request.at >= at).map(({ responseId }) => responseId)).size;

const signalsOf = async (rig: Rig, id: string) =>
  (await rig.history(id)).flatMap((event) => event.workflowExecutionSignaledEventAttributes?.signalName ?? []);

describe.concurrent("a worker's lease", () => {
  test("hands a killed worker's calls over, under a codec, with one signal each and none paid again", async ({
    rig,
    expect,
  }) => {
    const client = await rig.connect({ dataConverter: { payloadCodecs: [sealingCodec(Buffer.from(CODEC_KEY))] } });
    const worker = await rig.spawn(FILE, { CODEC_KEY });
    const { runs, rest } = await startHeld(rig, 25, client);
    await untilOnLease(rig, client);
    await worker.kill();
    const killedAt = Date.now();
    await rig.spawn(FILE, { CODEC_KEY });
    await until(() => readsSince(rig, killedAt) === runs.length);

    expect((await pendingActivity(client, runs[0].id)).lastFailure.applicationFailureInfo?.type).toBe("worker_lost");
    rest.release();
    for (const run of runs) {
      const events = await collect(run.events());
      expect(deltas(events)).toEqual(chunks);
      expect(ofKind(events, "stage:llm-resumed").length).toBeGreaterThan(0);
    }
    expect(await signalsOf(rig, runs[0].id)).toContain("restage: write resumed");
    expect(rig.sim.ledger).toHaveLength(runs.length);
  });

  test("is reaped even if the workers that take it over are killed too", async ({ rig, expect }) => {
    const first = await rig.spawn(FILE);
    const { runs, rest } = await startHeld(rig, 25);
    await untilOnLease(rig);
    const second = await rig.spawn(FILE);
    await first.kill();
    const killedAt = Date.now();
    await until(() => readsSince(rig, killedAt) > 0);
    await second.kill();
    await rig.spawn(FILE);
    rest.release();

    for (const run of runs) expect((await run.result()).output).toBe(chunks.join(""));
    expect(rig.sim.ledger).toHaveLength(runs.length);
    await expect.poll(() => leases(rig)).toEqual([]);
  });

  test("frees calls that went back to a paused worker's polls, also with a fallback that cannot be resumed", async ({
    rig,
    expect,
  }) => {
    const worker = await rig.spawn(FILE);
    const { runs } = await startHeld(rig, 4, rig.client, "mixed");
    await untilOnLease(rig);
    await rig.spawn(FILE);
    worker.pause();
    const pausedAt = Date.now();
    await until(() => readsSince(rig, pausedAt) === runs.length);

    for (const { id } of runs) {
      expect((await pendingActivity(rig.client, id)).lastFailure.applicationFailureInfo?.type).toBe("worker_lost");
    }
    expect(rig.sim.ledger).toHaveLength(runs.length);
  });

  test("does not run a check again when it lapses falsely", async ({ rig, expect }) => {
    const worker = await rig.spawn(FILE);
    const { rest } = await startHeld(rig, 1);
    rig.sim.reply("Fine.");
    const run = await rig.client.start("checked", { topic: "bees" });
    await until(() => rig.effects().length === 1);
    await untilOnLease(rig);
    await rig.spawn(FILE);
    worker.pause();
    const pausedAt = Date.now();
    await until(() => readsSince(rig, pausedAt) > 0);
    worker.wake();
    rig.open("check");
    rest.release();

    expect((await run.result()).output).toBe("Fine.");
    expect(rig.effects()).toEqual(["check"]);
  });

  test("is kept through a blocked event loop", async ({ rig, expect }) => {
    await rig.spawn(FILE);
    const { runs, rest } = await startHeld(rig, 1);
    // The thread that stands in for the main one is started after a second, and has to load.
    await sleep(6_000);
    const [before] = await leases(rig);
    await (await rig.client.start("blocking", { topic: "" })).result();

    expect((await pendingActivity(rig.client, before.workflowId))?.attempt).toBe(1);
    rest.release();
    expect(ofKind(await collect(runs[0].events()), "stage:llm-resumed")).toEqual([]);
  });

  test("exists only while there are calls, and is never listed as a run", async ({ rig, expect }) => {
    await rig.spawn(FILE);
    await (await rig.client.start("lenient", { topic: "" })).result();
    expect([await leases(rig), await leases(rig, "Completed")]).toEqual([[], []]);

    const { runs, rest } = await startHeld(rig, 1);
    await untilOnLease(rig);
    await expect
      .poll(async () => (await rig.client.list()).map(({ pipeline }) => pipeline))
      .toEqual(["essay", "lenient"]);
    rest.release();
    await runs[0].result();
    await expect.poll(() => leases(rig)).toEqual([]);
  });

  test("a request whose worker is killed before any signal still shows as an attempt", async ({ rig, expect }) => {
    const worker = await rig.spawn(FILE);
    rig.sim.reply(() => {
      if (rig.sim.ledger.length > 0) return "Second.";
      void worker.kill();
      return { text: "Lost.", holdId: latch() };
    });
    const run = await rig.client.start("essay", { topic: "bees" });
    await until(() => rig.sim.ledger.length === 1);
    await rig.spawn(FILE);

    expect(await run.result()).toMatchObject({ output: "Second.", usage: { unknown: true } });
    const events = await collect(run.events());
    expect(ofKind(events, "stage:llm-request")).toMatchObject([{ prompts: { user: "bees" } }, { attempt: 2 }]);
    expect(ofKind(events, "stage:retry")).toMatchObject([{ attempt: 1, reason: "interrupted" }]);
  });
});

test("parallel stages that share a large input each get a copy of their own", async ({ rig, expect }) => {
  const list = input(z.array(z.string()));
  const ids = numbered(20, "s").map((id) => id.trim());
  const output = Object.fromEntries(
    ids.map((id) => [id, stage(id, { needs: { list }, run: ({ list }) => list.push(id) })]),
  );
  await rig.serve([pipeline("p", { version: "1", input: list, output })]);
  const run = await rig.client.start("p", ["shared ".repeat(6_000)]);

  expect(Object.values((await run.result()).output)).toEqual(ids.map(() => 2));
  expect((await rig.historyText(run.id)).length).toBeLessThan(2 * 42_000);
});
