import { describe } from "vitest";
import { test } from "../support/rig.js";
import type { WorkerProcess } from "../support/spawn-worker.js";
import { collect, ofKind, until } from "../support/watch.js";
import { HALF } from "./fixtures/broken-text.mjs";
import { openApproval } from "./scenario.js";

const FILE = new URL("./fixtures/broken-text.mjs", import.meta.url);

/** Gives the error with which `work` rejects. It throws as soon as the worker's process is gone. */
async function rejectionWhileAlive(worker: WorkerProcess, work: Promise<unknown>) {
  let outcome: { error?: unknown } | undefined;
  work.then(
    () => (outcome = {}),
    (error) => (outcome = { error }),
  );
  await until(() => {
    try {
      process.kill(worker.pid, 0);
    } catch {
      throw new Error(`The worker exited:\n${worker.log().slice(-1_000)}`);
    }
    return outcome;
  });
  return outcome.error;
}

function stringsIn(value: unknown): string[] {
  if (typeof value === "string") return [value];
  return typeof value === "object" && value !== null ? Object.values(value).flatMap(stringsIn) : [];
}

describe.concurrent("half an emoji", () => {
  const places = {
    "in an error's message": ["message"],
    "in an error's code or cause": ["code", "cause"],
  };
  for (const [place, errors] of Object.entries(places)) {
    test(`${place} fails that run, and the worker goes on`, async ({ rig, expect }) => {
      const worker = await rig.spawn(FILE);
      for (const which of errors) {
        const run = await rig.client.start("thrower", which);
        const error = await rejectionWhileAlive(worker, run.result());

        expect(error).toMatchObject({ stage: "match", message: expect.stringContaining("No match") });
        expect(stringsIn(await collect(run.events())).filter((text) => !text.isWellFormed())).toEqual([]);
      }
    });
  }

  test("is never left by cutting a long message", async ({ rig, expect }) => {
    const worker = await rig.spawn(FILE);
    for (const which of ["even", "odd"]) {
      const run = await rig.client.start("thrower", which);
      const { stages } = await rejectionWhileAlive(worker, run.result());

      expect(stages.match.error.message.replaceAll("😡", "")).toMatch(/^No match: +…?$/);
    }
  });

  test("in a warning, a prompt or a check's message stops no worker and spoils no request", async ({ rig, expect }) => {
    const worker = await rig.spawn(FILE);
    const run = await rig.client.start("writer", null);
    const error = await rejectionWhileAlive(worker, run.result());

    expect(error).toMatchObject({ stage: "write", code: "schema_validation" });
    expect(ofKind(await collect(run.events()), "stage:warning")).toMatchObject([
      { message: expect.stringContaining("where is my parcel") },
    ]);
    expect(rig.sim.ledger.map(({ request }) => request.user)).toEqual([
      expect.stringContaining("where is my parcel"),
      expect.stringContaining("Not about: where is my parcel"),
    ]);
    expect(stringsIn(rig.sim.requests).filter((text) => !text.isWellFormed())).toEqual([]);
  });

  test("in an approval id is refused, and the question can still be answered", async ({ rig, expect }) => {
    const worker = await rig.spawn(FILE);
    const run = await rig.client.start("asker", null);
    const { approvalId } = await openApproval(run);
    const plain = rig.client.temporal.workflow.getHandle(run.id);

    await plain.signal("restage:answer", HALF, true);
    const update = plain.executeUpdate("restage:answer", { args: [HALF, true] });
    expect(await rejectionWhileAlive(worker, update)).toMatchObject({ cause: { type: "not_waiting" } });
    for (const id of [HALF, `${HALF}/ok`]) {
      expect(await rejectionWhileAlive(worker, run.answer(id, true))).toMatchObject({ code: "not_waiting" });
    }
    await run.answer(approvalId, false);
    expect((await run.result()).output).toBe(false);
  });
});
