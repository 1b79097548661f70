import { describe } from "vitest";
import { openApproval } from "../change/scenario.js";
import { test } from "../support/rig.js";
import { latch, until, watch } from "../support/watch.js";

const example = (name) => new URL(`../../examples/${name}.ts`, import.meta.url);

describe.concurrent("through a kill", () => {
  test("the research flow pays once for each answer, and ends with the draft that was accepted", async ({
    rig,
    expect,
  }) => {
    const rest = latch();
    rig.sim.reply(({ user }) => {
      if (user.startsWith("Plan")) return { json: { value: ["light", "air"] } };
      if (user.startsWith("Criticise"))
        return { json: { accepted: user.includes("Rayleigh"), objection: "Name the law." } };
      if (!user.includes("Name the law.")) return "It just is.";
      return { chunks: ["Rayleigh ", "scattering."], hold: { afterChunks: 1, until: rest } };
    });
    const worker = await rig.spawn(example("research"));
    const run = await rig.client.start("research", { question: "Why is the sky blue?" });
    const seen = watch(run.events());
    await until(() =>
      seen.events.some(({ kind, stageId }) => kind === "stage:llm-response-created" && stageId === "refine[1]/draft"),
    );
    await worker.kill();
    await rig.spawn(example("research"));
    rest.release();

    expect((await run.result()).output).toEqual({ answer: "Rayleigh scattering." });
    expect(rig.sim.ledger).toHaveLength(7);
  });

  test("the order flow keeps a payment that comes while no worker is up, and takes back what cannot be shipped", async ({
    rig,
    expect,
  }) => {
    const first = await rig.spawn(example("order"));
    const [lamp, piano] = await Promise.all(
      ["lamp", "piano"].map((sku) => rig.client.start("order", { sku, coolOff: "1s" })),
    );
    await Promise.all([openApproval(lamp), openApproval(piano)]);
    await piano.send("paid", { paymentId: "pay_2" });
    await watch(piano.events()).sees("stage:sleep");
    await first.kill();
    await lamp.send("paid", { paymentId: "pay_1" });
    const second = await rig.spawn(example("order"));

    expect((await lamp.result()).output).toBe("ship lamp");
    await expect(piano.result()).rejects.toMatchObject({ stage: "ship", code: "no_carrier" });
    const actions = (about) =>
      [...new Set((first.log() + second.log()).match(/(?<=shop: ).*/g))]
        .filter((line) => about.test(line))
        .map((line) => line.split(" ")[0]);
    await expect.poll(() => actions(/piano|pay_2/)).toEqual(["reserve", "capture", "refund", "release"]);
    expect(actions(/lamp|pay_1/)).toEqual(["reserve", "capture", "ship"]);
  });
});
