import { setTimeout as sleep } from "node:timers/promises";
import { llmStage, openai } from "restage";
import { startSimulator } from "restage/testing";
import { describe } from "vitest";
import { type Rig, test } from "../support/rig.js";
import { latch, numbered, until } from "../support/watch.js";
import { define, responseSaved } from "./scenario.js";

const FILE = new URL("./fixtures/responses.mjs", import.meta.url);
const chunks = numbered(10);
const answer = chunks.join("");
const halfUntil = (rest: Promise<void>) => ({ chunks, hold: { afterChunks: 5, until: rest } });

describe.concurrent("with worker processes", () => {
  test("SIGTERM ends a worker within 30 s, though the provider never sends an id", async ({ rig, expect }) => {
    rig.sim.next({ holdId: latch() });
    const worker = await rig.spawn(FILE);
    await rig.client.start("essay", null);
    await until(() => rig.sim.ledger.length === 1);

    const gone = worker.terminate().then(() => "gone");
    expect(await Promise.race([gone, sleep(30_000, "still there", { ref: false })])).toBe("gone");
  });

  for (const workers of ["one worker", "two workers"]) {
    test(`slow ids are waited for through a blocked event loop, with ${workers}`, async ({ rig, expect }) => {
      const ids = latch();
      rig.sim.reply({ chunks, holdId: ids });
      await rig.spawn(FILE);
      const hog = await rig.client.start("hog", null);
      const runs = await Promise.all(numbered(5).map((topic) => rig.client.start("essay", topic)));
      await until(() => rig.sim.ledger.length === 5 && rig.effects().length === 1);
      if (workers === "two workers") await rig.spawn(FILE);
      rig.open("block");
      // The provider's delay is the fault itself: it outlasts the block, and the heartbeat timeout after it.
      await Promise.all([hog.result(), sleep(12_000)]);
      ids.release();

      for (const run of runs) expect((await run.result()).output).toBe(answer);
      expect(rig.sim.ledger.map(({ status }) => status)).toEqual(Array(5).fill("completed"));
    });
  }

  test("a rerun picks up an answer that finished after its stage had timed out", async ({ rig, expect }) => {
    const rest = latch();
    rig.sim.next(halfUntil(rest));
    const worker = await rig.spawn(FILE);
    const run = await rig.client.start("hurried", null);
    await responseSaved(run, "write");
    await worker.kill();
    rest.release();
    // The stage was scheduled before its request was made, and has 8 s.
    await expect.poll(() => Date.now() - rig.sim.requests[0].at, { interval: 250 }).toBeGreaterThan(8_000);
    await rig.spawn(FILE);
    await expect(run.result()).rejects.toMatchObject({ code: "timeout" });

    const { output } = await (await run.rerun()).result();
    expect(rig.sim.ledger).toHaveLength(1);
    expect(output).toBe(answer);
  });

  test("a worker with a wrong key leaves a saved response to one with the right key", async ({ rig, expect }) => {
    await using provider = await startSimulator({ apiKey: "sk-right" });
    const withKey = (key: string) => rig.spawn(FILE, { OPENAI_BASE_URL: provider.url, OPENAI_API_KEY: key });
    const rest = latch();
    provider.next(halfUntil(rest));
    const worker = await withKey("sk-right");
    const run = await rig.client.start("essay", null);
    await responseSaved(run, "write");
    await Promise.all([worker.terminate(), withKey("sk-wrong")]);
    await until(() => provider.requests.some(({ status }) => status === 401));
    rest.release();
    await withKey("sk-right");

    expect((await run.result()).output).toBe(answer);
    expect(provider.ledger).toMatchObject([{ status: "completed", cancelRequests: 0 }]);
  });
});

describe("when reads get 404 after a dropped stream", () => {
  /** Cuts the stream of a saved response, whose reads then get 404 for `forMs` from the first of them. */
  async function dropAndHide(rig: Rig, forMs: number, options = {}) {
    const rest = latch();
    rig.sim.next(halfUntil(rest), "A second answer.");
    await rig.serve([define("p", llmStage("write", { model: openai("m", options), prompt: "Write." }))]);
    const run = await rig.client.start("p", null);
    await responseSaved(run, "write");
    let since: number | undefined;
    rig.sim.faults.httpError = ({ kind, responseId, at }) => {
      if (kind === "cancel" || responseId !== rig.sim.ledger[0].id) return undefined;
      since ??= at;
      return at - since < forMs ? { status: 404 } : undefined;
    };
    rig.sim.dropConnections();
    await until(() => since !== undefined);
    return { run, rest };
  }

  test("half a second of them costs no second response", async ({ rig, expect }) => {
    const { run, rest } = await dropAndHide(rig, 500);
    rest.release();

    expect((await run.result()).output).toBe(answer);
    expect(rig.sim.ledger).toHaveLength(1);
  });

  test("a response that stays hidden for `outageMs` is given up, and cancelled", async ({ rig, expect }) => {
    const { run } = await dropAndHide(rig, Number.POSITIVE_INFINITY, { outageMs: 500 });

    expect((await run.result()).output).toBe("A second answer.");
    await expect.poll(() => rig.sim.ledger.map(({ status }) => status)).toEqual(["cancelled", "completed"]);
  });

  test("a response that is gone for good does not hold its run open", async ({ rig, expect }) => {
    const { run } = await dropAndHide(rig, Number.POSITIVE_INFINITY, { outageMs: 500 });
    rig.sim.forget(rig.sim.ledger[0].id);

    expect((await run.result()).output).toBe("A second answer.");
    expect(rig.sim.requests.filter(({ kind }) => kind === "cancel")).toHaveLength(1);
  });
});

describe("a cancel that the provider refuses at first is sent again", () => {
  test.for([
    ["cancel", 404],
    ["terminate", 404],
    ["terminate", 503],
  ])("after a %s, and HTTP %i", async ([how, status], { rig, expect }) => {
    rig.sim.next(halfUntil(latch()));
    await rig.serve([define("p", llmStage("write", { model: openai("m"), prompt: "Write.", heartbeatTimeout: "4s" }))]);
    const run = await rig.client.start("p", null);
    await responseSaved(run, "write");
    let refusals = 2;
    rig.sim.faults.httpError = ({ kind }) => (kind === "cancel" && refusals-- > 0 ? { status } : undefined);
    await rig.client.temporal.workflow.getHandle(run.id)[how]();

    await expect.poll(() => rig.sim.ledger.map(({ status }) => status), { timeout: 20_000 }).toEqual(["cancelled"]);
  });
});
