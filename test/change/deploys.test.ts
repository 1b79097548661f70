import { startSimulator } from "restage/testing";
import { describe } from "vitest";
import { test } from "../support/rig.js";
import { latch, numbered, ofKind, until, watch } from "../support/watch.js";
import { calls, openApproval, responseSaved } from "./scenario.js";

const FILE = new URL("./fixtures/deploys.mjs", import.meta.url);
const DEPLOYED = { DEPLOYED: "1" };
const chunks = numbered(10);

describe.concurrent("a deploy under an open run", () => {
  test("keeps an answer that no worker can check yet, and names the version", async ({ rig, expect }) => {
    const [worker] = await Promise.all([rig.spawn(FILE), rig.spawn(FILE, DEPLOYED)]);
    const run = await rig.client.start("versioned", null, { version: "spring" });
    const { approvalId } = await openApproval(run);
    await worker.terminate();

    const began = performance.now();
    const error = await run.answer(approvalId, true).catch((error) => error);
    expect(error).toMatchObject({ code: "unconfirmed", message: expect.stringContaining("spring") });
    expect(error.message).toMatch(/kept/);
    expect(performance.now() - began).toBeLessThan(25_000);
    await rig.spawn(FILE);
    expect((await run.result()).output).toBe(true);
  });

  const changes = {
    reordered: "puts another model first",
    inserted: "adds a tenant in the middle of `among`",
    renamed: "changes the model's name",
  };
  for (const [name, change] of Object.entries(changes)) {
    test(`that ${change} resumes and cancels with the model and key that were used`, async ({ rig, expect }) => {
      await using provider = await startSimulator({ apiKey: "sk-ours" });
      const env = { OPENAI_BASE_URL: provider.url };
      const rest = latch();
      provider.next(...[rest, latch()].map((end) => ({ chunks, hold: { afterChunks: 5, until: end } })));
      const worker = await rig.spawn(FILE, env);
      const kept = await rig.client.start(name, null);
      await responseSaved(kept, "write");
      const dropped = await rig.client.start(name, null);
      await responseSaved(dropped, "write");
      await worker.terminate();
      rest.release();
      await Promise.all([dropped.cancel(), rig.spawn(FILE, { ...env, ...DEPLOYED })]);

      const { output, stages } = await kept.result();
      expect(output).toBe(chunks.join(""));
      await expect(dropped.result()).rejects.toMatchObject({ code: "cancelled" });
      await expect.poll(() => provider.ledger.map(({ status }) => status)).toEqual(["completed", "cancelled"]);
      expect(provider.requests.filter(({ status }) => status === 401)).toEqual([]);
      expect(stages.write.model).toBe("gpt-5.4");
      expect(stages.write.usageByModel).toEqual({
        "gpt-5.4": expect.objectContaining({ output: provider.ledger[0].usage.output }),
      });
    });
  }

  test("that adds a need runs nothing on it, names it, and waits for a worker that fits", async ({ rig, expect }) => {
    const before = await rig.spawn(FILE);
    const run = await rig.client.start("grown", null);
    const { approvalId } = await openApproval(run);
    await before.terminate();
    const after = await rig.spawn(FILE, DEPLOYED);
    await rig.client.temporal.workflow.getHandle(run.id).signal("restage:answer", approvalId, true);
    const { events } = watch(run.events());
    const prompts = () => rig.sim.ledger.map(({ request }) => request.user);
    await until(() => ofKind(events, "stage:warning").length > 0 || prompts().length > 0);

    expect(prompts()).toEqual([]);
    expect(ofKind(events, "stage:warning")[0]).toMatchObject({
      code: "waiting_for_worker",
      message: expect.stringContaining("policy"),
    });
    await Promise.all([after.terminate(), rig.spawn(FILE)]);
    await run.result();
    expect(prompts()).toEqual(["Reply."]);
  });

  test("leaves a tool loop the conversation that it began with, as does a crash", async ({ rig, expect }) => {
    rig.sim.next(calls("lookup", { step: "one" }), calls("lookup", { step: "two" }), "On its way.");
    const worker = await rig.spawn(FILE);
    const run = await rig.client.start("chat", null);
    await until(() => rig.effects().includes("one"));
    rig.open("new-message");
    rig.open("one");
    await until(() => rig.effects().includes("two"));
    await worker.kill();
    rig.open("two");
    await rig.spawn(FILE);
    await run.result();

    const said = rig.sim.ledger.map(({ request }) => JSON.stringify(request.body).match(/Where is my|Never mind/g));
    expect(said).toEqual([["Where is my"], ["Where is my"], ["Where is my"]]);
  });
});
