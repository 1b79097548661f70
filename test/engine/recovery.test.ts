import { randomUUID } from "node:crypto";
import { describe } from "vitest";
import { type Rig, test } from "../support/rig.js";
import { collect, deltas, latch, numbered, ofKind, until, watch } from "../support/watch.js";
import { essay } from "./fixtures/pipelines.mjs";

const FILE = new URL("./fixtures/pipelines.mjs", import.meta.url);
const chunks = numbered(40);
const answer = chunks.join("");

/** Starts a live run whose answer stops half way, with that half in history. */
async function halfWay(rig: Rig, name = "essay") {
  const rest = latch();
  rig.sim.next({ chunks, hold: { afterChunks: 20, until: rest } });
  const worker = await rig.spawn(FILE);
  const run = await rig.client.start(name, { topic: "bees" }, { live: true });
  const watcher = watch(run.events());
  await watcher.sees("stage:llm-text-delta", 20);
  return { rest, worker, run, watcher };
}

async function reset(rig: Rig, id: string, which: "first" | "last") {
  const tasks = (await rig.history(id)).filter((event) => event.workflowTaskCompletedEventAttributes);
  await rig.client.temporal.workflowService.resetWorkflowExecution({
    namespace: "default",
    workflowExecution: { workflowId: id },
    workflowTaskFinishEventId: tasks.at(which === "first" ? 0 : -1)?.eventId,
    reason: "test",
    requestId: randomUUID(),
  });
}

describe.concurrent("after a worker is lost", () => {
  test("the same answer finishes, and each chunk is seen once", async ({ rig, expect }) => {
    const { rest, worker, run, watcher } = await halfWay(rig);
    await worker.kill();
    await rig.spawn(FILE);
    await watcher.sees("stage:llm-resumed");
    rest.release();

    const { output, usage, stages } = await run.result();
    expect(output).toBe(answer);
    expect(rig.sim.ledger).toHaveLength(1);
    expect(usage).toMatchObject({ output: rig.sim.ledger[0].usage.output });
    expect(stages.write).toMatchObject({ attempts: 1, responseId: rig.sim.ledger[0].id });
    expect(deltas(await watcher.done)).toEqual(chunks);
    expect(ofKind(watcher.events, "stage:retry")).toEqual([]);
    expect(await collect(rig.client.get(run.id).events())).toEqual(watcher.events);
  });

  for (const restream of ["refuse", "keepalives"] as const) {
    test(`polling delivers the rest when re-streaming gives ${restream}`, async ({ rig, expect }) => {
      const { rest, worker, run, watcher } = await halfWay(rig);
      await worker.kill();
      rig.sim.faults = { restream };
      rest.release();
      await rig.spawn(FILE);

      expect((await run.result()).output).toBe(answer);
      expect(deltas(await watcher.done)).toEqual([...chunks.slice(0, 20), chunks.slice(20).join("")]);
      expect(rig.sim.ledger).toHaveLength(1);
    });
  }

  test("a response that is gone costs one visible new attempt", async ({ rig, expect }) => {
    const { worker, run, watcher } = await halfWay(rig, "impatient");
    await worker.kill();
    rig.sim.forget(rig.sim.ledger[0].id);
    rig.sim.next("Second thoughts.");
    await rig.spawn(FILE);

    const { output, usage } = await run.result();
    expect(output).toBe("Second thoughts.");
    expect(usage.unknown).toBe(true);
    expect(ofKind(await watcher.done, "stage:retry")).toMatchObject([{ attempt: 1, reason: "response_lost" }]);
    expect(deltas(watcher.events, 2).join("")).toBe(output);
    expect(rig.sim.ledger).toHaveLength(2);
  });

  test("poll mode resumes too, and announces its id only at the end", async ({ rig, expect }) => {
    const queued = latch();
    rig.sim.next({ chunks, holdQueued: queued });
    const worker = await rig.spawn(FILE);
    const run = await rig.client.start("polled", { topic: "bees" });
    await until(async () => (await run.status()).stages.write?.responseId);
    await worker.kill();
    queued.release();
    await rig.spawn(FILE);

    expect((await run.result()).output).toBe(answer);
    expect(rig.sim.ledger).toHaveLength(1);
    const kinds = (await collect(run.events())).map(({ kind }) => kind.replace("stage:", ""));
    expect(kinds.slice(2, -2)).toEqual(["llm-request", "llm-resumed", "llm-response-created", "llm-call"]);
  });

  test("a call that cannot be resumed is sent again as a new attempt", async ({ rig, expect }) => {
    const { worker, run, watcher } = await halfWay(rig, "fragile");
    await worker.kill();
    rig.sim.next("Again.");
    await rig.spawn(FILE);

    expect((await run.result()).output).toBe("Again.");
    expect(ofKind(await watcher.done, "stage:retry")).toMatchObject([{ attempt: 1, reason: "interrupted" }]);
    expect(ofKind(watcher.events, "stage:llm-request")).toMatchObject([{ attempt: 1 }, { attempt: 2 }]);
  });

  test("the suffix for a rejected answer is still sent", async ({ rig, expect }) => {
    // The 429 holds the stage between the schema failure and the attempt that answers it.
    rig.sim.next({ json: { team: "sales" } }, { httpError: { status: 429, retryAfterMs: 2_000 } });
    const worker = await rig.spawn(FILE);
    const run = await rig.client.start("sorted", { topic: "bees" });
    await watch(run.events()).sees("stage:retry", 2);
    await worker.kill();
    await rig.spawn(FILE);

    expect((await run.result()).output).toEqual({ team: "billing" });
    expect(rig.sim.ledger.at(-1)?.request.user).toMatch(/^bees\n\n.*team: expected "billing", got "sales"/s);
  });

  test("a stage of plain code runs again with the same idempotency key", async ({ rig, expect }) => {
    const worker = await rig.spawn(FILE);
    const run = await rig.client.start("chore", { topic: "bees" });
    await until(() => rig.effects().length === 1);
    await worker.kill();
    rig.open("slow");
    await rig.spawn(FILE);

    expect((await run.result()).stages.chore.attempts).toBe(2);
    expect(rig.effects()).toEqual([rig.effects()[0], rig.effects()[0]]);
    expect(ofKind(await collect(run.events()), "stage:retry")).toMatchObject([{ attempt: 1, reason: "interrupted" }]);
  });
});

describe.concurrent("when a paused worker wakes", () => {
  test("it neither adds text nor cancels", async ({ rig, expect }) => {
    const { rest, worker, run, watcher } = await halfWay(rig);
    worker.pause();
    await rig.spawn(FILE);
    await watcher.sees("stage:llm-resumed");
    worker.wake();
    rest.release();

    expect((await run.result()).output).toBe(answer);
    await worker.terminate();
    expect(deltas(await collect(run.events()))).toEqual(chunks);
    expect(rig.sim.ledger).toMatchObject([{ status: "completed", cancelRequests: 0 }]);
  });

  test("a task that it was handed meanwhile sends no request", async ({ rig, expect }) => {
    // The second worker runs the workflow and no activities, so the stage's first attempt goes to the paused one.
    const [worker] = await Promise.all([
      rig.spawn(FILE, { WORKER_LOG: "DEBUG" }),
      rig.spawn(FILE, { WORKFLOWS_ONLY: "1" }),
    ]);
    const queue = { namespace: "default", taskQueue: { name: rig.taskQueue }, taskQueueType: 2 };
    await until(async () => (await rig.client.temporal.workflowService.describeTaskQueue(queue)).pollers.length > 0);
    worker.pause();
    const run = await rig.client.start("watchful", { topic: "bees" });
    const pending = async () => (await rig.client.temporal.workflow.getHandle(run.id).describe()).raw.pendingActivities;
    await until(async () => (await pending())[0]?.attempt > 1);
    rig.sim.next({ chunks, hold: { afterChunks: 20, until: latch() } });
    await rig.spawn(FILE);
    await watch(run.events()).sees("stage:llm-response-created");
    worker.wake();
    await until(() => worker.log().includes("Left to another execution"));
    await worker.terminate();
    expect(rig.sim.ledger).toHaveLength(1);
  });

  for (const when of ["while the run goes on", "after the run has closed"]) {
    test(`the response whose id it had not saved is cancelled ${when}`, async ({ rig, expect }) => {
      const [id, rest] = [latch(), latch()];
      rig.sim.next(
        { chunks: numbered(9, "stale"), holdId: id, hold: { afterChunks: 5, until: latch() } },
        { chunks, hold: { afterChunks: 20, until: rest } },
      );
      const worker = await rig.spawn(FILE);
      const run = await rig.client.start("essay", { topic: "bees" }, { live: true });
      await until(() => rig.sim.ledger.length === 1);
      worker.pause();
      await rig.spawn(FILE);
      await watch(run.events()).sees("stage:llm-text-delta", 20);
      if (when.startsWith("after")) {
        rest.release();
        await run.result();
      }
      id.release();
      worker.wake();
      await until(() => rig.sim.ledger[0].status === "cancelled");
      rest.release();

      expect((await run.result()).output).toBe(answer);
      const events = await collect(run.events());
      expect(deltas(events)).toEqual(chunks);
      expect(ofKind(events, "stage:retry")).toMatchObject([{ attempt: 1, reason: "interrupted" }]);
      expect(rig.sim.ledger.map(({ status }) => status)).toEqual(["cancelled", "completed"]);
      // Each poll that the paused worker has left open can swallow a task, which then costs its whole timeout.
    }, 240_000);
  }
});

describe.concurrent("a deploy or a reset", () => {
  test("ten deploys in a row during one answer cost one response", async ({ rig, expect }) => {
    let { rest, worker, run, watcher } = await halfWay(rig);
    for (let deploy = 1; deploy <= 10; deploy++) {
      const next = await rig.spawn(FILE);
      await worker.terminate();
      await watcher.sees("stage:llm-resumed", deploy);
      worker = next;
    }
    rest.release();

    expect(await run.result()).toMatchObject({ output: answer, stages: { write: { attempts: 1 } } });
    expect(deltas(await watcher.done)).toEqual(chunks);
    expect(rig.sim.ledger).toHaveLength(1);
  }, 180_000);

  for (const name of ["essay", "fragile"]) {
    test(`SIGTERM before the provider has answered pays once (${name})`, async ({ rig, expect }) => {
      const id = latch();
      rig.sim.next({ chunks, holdId: id, chunkDelayMs: 10 });
      const worker = await rig.spawn(FILE, { WORKER_LOG: "INFO" });
      const run = await rig.client.start(name, { topic: "bees" });
      await until(() => rig.sim.ledger.length === 1);
      const stopped = worker.terminate();
      await until(() => worker.log().includes("DRAINING"));
      await rig.spawn(FILE);
      id.release();
      await stopped;

      expect((await run.result()).output).toBe(answer);
      expect(rig.sim.ledger).toHaveLength(1);
    });
  }

  for (const which of ["first", "last"] as const) {
    test(`a reset to the ${which} workflow task picks up the same answer`, async ({ rig, expect }) => {
      const { rest, run } = await halfWay(rig);
      const result = run.result();
      await reset(rig, run.id, which);
      const watcher = watch(rig.client.get(run.id).events());
      await watcher.sees("stage:llm-resumed");
      // The execution from before the reset lets go of its stream once it has learnt that its run is closed.
      await until(() => rig.sim.openStreams === 1);
      rest.release();

      expect((await result).output).toBe(answer);
      expect(deltas(await watcher.done)).toEqual(chunks);
      expect(rig.sim.ledger).toMatchObject([{ status: "completed", cancelRequests: 0 }]);
    });
  }

  test("a reset gives a failed run its attempts back", async ({ rig, expect }) => {
    rig.sim.reply({ json: { team: "sales" } });
    await rig.spawn(FILE);
    const run = await rig.client.start("sorted", { topic: "bees" });
    await expect(run.result()).rejects.toMatchObject({ code: "schema_validation" });
    rig.sim.reply({ json: { team: "billing" } });
    await reset(rig, run.id, "first");

    expect((await rig.client.get(run.id).result()).output).toEqual({ team: "billing" });
    expect(rig.sim.ledger).toHaveLength(4);
  });
});

test("a watcher that holds the pipeline gets text while no worker is alive", async ({ rig, expect }) => {
  rig.useSimulatorHere();
  const { rest, worker, run } = await halfWay(rig);
  const watcher = watch(rig.client.get(run.id, essay).events());
  await worker.kill();
  rest.release();
  await watcher.sees("stage:llm-text-delta", 40);
  await rig.spawn(FILE);

  expect(deltas(await watcher.done)).toEqual(chunks);
  expect(rig.sim.ledger).toHaveLength(1);
});
