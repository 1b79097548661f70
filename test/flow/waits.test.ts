import { approvalStage, eventStage, mapStage, oneOf, optional, pipelineStage, sleepStage, stage } from "restage";
import { describe, expect } from "vitest";
import { z } from "zod";
import { any, declined, define, openApproval } from "../change/scenario.js";
import { test } from "../support/rig.js";
import { collect, latch, ofKind, watch } from "../support/watch.js";

/** A stage that fails until it is mended. */
function flaky(needs, id = "last") {
  const state = { isBroken: true };
  return [
    stage(id, { needs, run: (values) => (state.isBroken ? Promise.reject(declined()) : values) }),
    () => (state.isBroken = false),
  ];
}

describe("a sleep", () => {
  test("lasts for its time or until its moment, and a rerun does not sleep again", async ({ rig }) => {
    const nap = sleepStage("nap", { needs: { any }, for: ({ any }) => any.for });
    const alarm = sleepStage("alarm", { needs: { any }, until: ({ any }) => any.until });
    const [last, mend] = flaky({ nap, alarm });
    await rig.serve([define("p", last)]);
    const until = Date.now() + 1_500;
    const run = await rig.client.start("p", { for: "1s", until: new Date(until).toISOString() });
    await expect(run.result()).rejects.toMatchObject({ stage: "last" });

    const events = await collect(run.events());
    const at = (kind, id) => ofKind(events, kind).find(({ stageId }) => stageId === id);
    expect(at("stage:end", "nap").at - ofKind(events, "pipeline:start")[0].at).toBeGreaterThanOrEqual(900);
    expect(at("stage:sleep", "alarm").until).toBe(until);
    expect(at("stage:end", "alarm").at).toBeGreaterThanOrEqual(until);
    mend();
    expect(await (await run.rerun()).result()).toMatchObject({
      output: { nap: null },
      stages: { nap: { reused: true } },
    });
    const unclear = await rig.client.start("p", { for: "90 days", until: "2030-01-31 09:00" });
    await expect(unclear.result()).rejects.toMatchObject({ stage: "alarm", code: "invalid_time" });
  });

  test("of months ends at once with a cancel", async ({ rig }) => {
    await rig.serve([define("p", sleepStage("wait", { for: "90 days" }))]);
    const run = await rig.client.start("p", null);
    await watch(run.events()).sees("stage:sleep");
    await run.cancel();
    await expect(run.result()).rejects.toMatchObject({ code: "cancelled" });
  });

  test("that cannot be meant is refused where it is written", () => {
    expect(() => sleepStage("s", {})).toThrow(/one of "for" and "until"/);
    expect(() => sleepStage("s", { for: "1h", until: new Date() })).toThrow(/one of "for" and "until"/);
    expect(() => sleepStage("s", { for: "soon" })).toThrow(/stage "s".*"for"/);
    expect(() => sleepStage("s", { for: "5" })).toThrow(/such as "24h"/);
    expect(() => sleepStage("s", { until: 1_900_000_000 })).toThrow(/epoch milliseconds/);
    expect(() => sleepStage("s", { until: new Date("never") })).toThrow(/"until"/);
  });
});

describe("an outside event", () => {
  const paid = (options = {}) => eventStage("paid", { schema: z.object({ cents: z.number() }), ...options });
  const signal = (rig, id, ...args) => rig.client.temporal.workflow.getHandle(id).signal("restage:event", ...args);

  test("is kept while no worker is up and before its stage begins, and a repeat does no harm", async ({ rig }) => {
    const gate = latch();
    const p = define("p", paid({ needs: { first: stage("first", { run: () => gate }) } }));
    const run = await rig.client.start(p, null);
    await signal(rig, run.id, "paid", { cents: "five" });
    await signal(rig, run.id);
    await run.send("paid", { cents: 5 });
    await rig.serve([p]);
    await run.send("paid", { cents: 5 });
    await run.send("paid", { cents: 6 });
    gate.release();

    expect((await run.result()).output).toEqual({ cents: 5 });
    expect(ofKind(await collect(run.events()), "stage:event-judged")).toMatchObject([
      { outcome: "invalid", message: expect.stringContaining("cents") },
      { outcome: "accepted" },
    ]);
    await run.send("paid", { cents: 5 });
    await expect(run.send("paid", { cents: 7 })).rejects.toMatchObject({ code: "not_waiting" });
  });

  test("that is misnamed or does not fit is refused, and its wait shows and times out", async ({ rig }) => {
    await rig.serve([define("p", paid()), define("late", { paid: optional(paid({ timeout: 200 })) })]);
    const run = await rig.client.start("p", null);
    expect(await openApproval(run)).toMatchObject({ approvalId: "paid", event: true });
    await expect(run.send("payed", { cents: 5 })).rejects.toThrow(/no event "payed". Its events are paid/);
    await expect(run.send("paid", {})).rejects.toMatchObject({ code: "invalid_event" });
    await expect(run.answer("paid", { cents: 5 })).rejects.toThrow(/run.send/);
    await run.send("paid", { cents: 5 });
    expect((await run.result()).output).toEqual({ cents: 5 });

    const { stages } = await (await rig.client.start("late", null)).result();
    expect(stages.paid.error.code).toBe("event_timeout");
  });

  test("is kept by a rerun and a restart, used or not, unless `from` reaches its stage", async ({ rig }) => {
    const gate = latch();
    const [invoice, mend] = flaky({ gate: stage("gate", { run: () => gate }) }, "invoice");
    await rig.serve([define("p", paid({ needs: { invoice } }))]);
    const run = await rig.client.start("p", null, { id: `order-${rig.taskQueue}` });
    await run.send("paid", { cents: 5 });
    gate.release();
    await expect(run.result()).rejects.toMatchObject({ stage: "invoice" });
    mend();

    const again = await run.rerun();
    expect((await again.result()).output).toEqual({ cents: 5 });
    expect((await (await again.rerun()).result()).output).toEqual({ cents: 5 });
    expect((await (await rig.client.start("p", null, { id: run.id })).result()).output).toEqual({ cents: 5 });
    const afresh = await again.rerun({ from: "invoice" });
    await openApproval(afresh);
    await afresh.send("paid", { cents: 9 });
    expect((await afresh.result()).output).toEqual({ cents: 9 });
  });

  test("reaches a child through its parent, and in a rerun follows its item to where that now stands", async ({
    rig,
  }) => {
    let order = ["a", "b", "c"];
    const item = define("item", { name: any, paid: paid() });
    const each = mapStage("each", { pipeline: item, items: () => order, concurrency: 1 });
    await rig.serve([define("p", pipelineStage("inner", { pipeline: define("all", each), input: () => null }))]);
    const run = await rig.client.start("p", null);
    await run.send("inner/each[2]/paid", { cents: 3 });
    await run.send("inner/each[0]/paid", { cents: 1 });
    await expect
      .poll(async () => (await run.status()).waiting.map(({ approvalId }) => approvalId))
      .toEqual(["inner/each[1]/paid"]);
    await run.cancel();
    await run.result().catch(() => {});

    order = ["c", "a", "b"];
    const again = await run.rerun();
    await expect
      .poll(async () => (await again.status()).waiting.map(({ approvalId }) => approvalId))
      .toEqual(["inner/each[2]/paid"]);
    await again.send("inner/each[2]/paid", { cents: 3 });
    const { output } = await again.result();
    expect(output.map(({ name, paid }) => `${name} ${paid.cents}`)).toEqual(["c 3", "a 1", "b 3"]);
  });

  test("goes to the handle's own run, and not to another that has since taken its id", async ({ rig }) => {
    await rig.serve([define("p", paid())]);
    const first = await rig.client.start("p", "a", { id: `shared-${rig.taskQueue}` });
    await first.cancel();
    await first.result().catch(() => {});
    await rig.client.start("p", "b", { id: first.id });
    await expect(first.send("paid", { cents: 1 })).rejects.toMatchObject({ code: "not_waiting" });
  });

  test("is not waited for once nothing can use it, and nor is a sleep or an answer", async ({ rig }) => {
    const gate = latch();
    const waits = {
      paid: paid(),
      nap: sleepStage("nap", { for: "90 days" }),
      ok: approvalStage("ok", { question: "?", answer: z.null() }),
    };
    const wanted = stage("wanted", { when: () => gate.then(() => false), run: () => 1 });
    const rare = stage("rare", { needs: { wanted, ...waits }, run: () => "rare" });
    await rig.serve([define("p", oneOf(rare, stage("usual", { run: () => "usual" })))]);
    const run = await rig.client.start("p", null);
    await expect.poll(async () => (await run.status()).waiting).toHaveLength(2);
    gate.release();
    expect(await run.result({ signal: AbortSignal.timeout(15_000) })).toMatchObject({
      output: "usual",
      stages: { paid: { status: "skipped" } },
    });
  });

  test("is not like an answer, which a parent passes on but never keeps", async ({ rig }) => {
    const gate = latch();
    const child = define("child", approvalStage("ok", { question: "Go?", answer: z.string() }));
    await rig.serve([define("p", pipelineStage("inner", { pipeline: child, input: () => gate }))]);
    const run = await rig.client.start("p", null);
    const answer = (...args) => rig.client.temporal.workflow.getHandle(run.id).signal("restage:answer", ...args);
    await answer("inner/ok", "early");
    await watch(run.events()).sees("stage:start");
    gate.release();
    await answer((await openApproval(run)).approvalId, "due");
    expect((await run.result()).output).toBe("due");
  });
});
