import { eventStage, loopStage, mapStage, optional, pipelineStage, stage } from "restage";
import { expect } from "vitest";
import { z } from "zod";
import { any, declined, define, openApproval, resetToStart } from "../change/scenario.js";
import { test } from "../support/rig.js";
import { collect, latch, ofKind } from "../support/watch.js";

/** A service that acts once for each key. Work that is in `broken` fails. */
function world(...failing) {
  const [log, keys, broken] = [[], new Set(), new Set(failing)];
  const act = (what, { idempotencyKey }) => {
    if (broken.has(what)) throw declined();
    if (!keys.has(idempotencyKey)) log.push(what);
    keys.add(idempotencyKey);
    return what;
  };
  const named = (id, { any }) => (any === null ? id : `${id} ${any}`);
  const step = (id, needs = {}, options = {}) =>
    stage(id, {
      needs: { any, ...needs },
      run: (values, context) => act(named(id, values), context),
      undo: (result, values, context) => act(result === named(id, values) ? `undo ${result}` : "wrong result", context),
      ...options,
    });
  return { log, broken, step, take: () => log.splice(0) };
}

const failure = async (run) =>
  (await run).result().then(
    () => expect.unreachable(),
    (error) => error,
  );

test("a failed run undoes its finished stages, dependents first, and a rerun or restart does them again", async ({
  rig,
}) => {
  const { step, broken, take } = world("ship");
  const note = step("note", {}, { undo: undefined });
  const charge = step("charge", { note, reserve: step("reserve") });
  await rig.serve([define("p", step("ship", { charge }))]);
  const run = await rig.client.start("p", null);

  expect(await failure(run)).toMatchObject({ stage: "ship", code: "declined", stages: { charge: { undo: "undone" } } });
  expect(take().slice(2)).toEqual(["charge", "undo charge", "undo reserve"]);
  expect(ofKind(await collect(run.events()), "stage:undo")).toMatchObject([
    { stageId: "charge", outcome: "undone" },
    { stageId: "reserve", outcome: "undone" },
  ]);

  await failure(rig.client.start("p", null, { id: run.id }));
  expect(take()).toEqual(["reserve", "charge", "undo charge", "undo reserve"]);
  broken.clear();
  expect((await (await rig.client.get(run.id).rerun()).result()).stages.note.reused).toBe(true);
  expect(take()).toEqual(["reserve", "charge", "ship"]);
});

test("an undo is retried; one that fails for good is reported, the others run, and its stage is reused", async ({
  rig,
}) => {
  const { step, broken, take } = world("ship", "undo charge");
  const keys = [];
  const undo = (_result, _needs, { idempotencyKey, attempt }) =>
    keys.push(idempotencyKey) && attempt < 3 && Promise.reject(new Error("Busy."));
  const hold = step("hold", {}, { undo, retry: { initialInterval: 10 } });
  await rig.serve([define("p", step("ship", { charge: step("charge", { hold }) }))]);
  const run = await rig.client.start("p", null);

  const error = await failure(run);
  expect(error).toMatchObject({ stage: "ship", stages: { charge: { undo: "failed" }, hold: { undo: "undone" } } });
  expect(error.message).toContain('The undo of "charge" failed: The bank said no.');
  expect([keys.length, new Set(keys).size]).toEqual([3, 1]);
  take();
  broken.clear();
  expect((await (await run.rerun()).result()).stages.charge.reused).toBe(true);
  expect(take()).toEqual(["hold", "ship"]);
});

test("a cancel undoes children too: those that completed, and the one that was open", async ({ rig }) => {
  const { step, take } = world();
  const pay = define("pay", step("pay"));
  const each = mapStage("each", { pipeline: pay, items: () => ["a", "b"] });
  const twice = loopStage("twice", {
    needs: { each },
    pipeline: pay,
    input: (_, last) => (last ? 2 : 1),
    until: (last) => last === "pay 2",
    maxRounds: 2,
  });
  const waits = define("waits", eventStage("go", { needs: { book: step("book") }, schema: z.null() }));
  await rig.serve([define("p", pipelineStage("last", { needs: { twice }, pipeline: waits, input: () => null }))]);
  const run = await rig.client.start("p", null);
  await openApproval(run);
  take();
  await run.cancel();

  expect((await failure(run)).code).toBe("cancelled");
  const undone = take();
  expect([...undone.slice(0, 3), ...undone.slice(3).sort()]).toEqual([
    "undo book",
    "undo pay 2",
    "undo pay 1",
    "undo pay a",
    "undo pay b",
  ]);
  expect(
    ofKind(await collect(run.events()), "stage:undo")
      .map(({ stageId }) => stageId)
      .sort(),
  ).toEqual(["each[0]/pay", "each[1]/pay", "last/book", "twice[0]/pay", "twice[1]/pay"]);

  // The root's history is enough for a rerun, as when Temporal has forgotten the children.
  for await (const { workflowId, runId } of rig.client.temporal.workflow.list({
    query: `TaskQueue = "${rig.taskQueue}" AND WorkflowType = "waits"`,
  })) {
    await rig.client.temporal.workflowService.deleteWorkflowExecution({
      namespace: "default",
      workflowExecution: { workflowId, runId },
    });
  }
  const again = await run.rerun();
  await again.send("last/go");
  await again.result();
  expect(take().sort()).toEqual(["book", "pay 1", "pay 2", "pay a", "pay b"]);
});

test("what a completed run did is never undone, though its failed item is", async ({ rig }) => {
  const { step, broken, take } = world("ship b");
  const order = define("order", step("ship", { charge: step("charge") }));
  const each = mapStage("each", { pipeline: order, items: () => ["a", "b"], onError: "collect", concurrency: 1 });
  const bill = step("bill");
  await rig.serve([
    define("p", {
      report: step("report", { each, bill }),
      extra: optional(stage("extra", { run: () => Promise.reject(declined()) })),
    }),
  ]);
  const first = await rig.client.start("p", null);
  await first.result();
  expect(take().filter((line) => line.startsWith("undo"))).toEqual(["undo charge b"]);

  broken.clear();
  broken.add("report");
  const second = await first.rerun({ from: "report" });
  await failure(second);
  expect(take()).toEqual(["charge b", "ship b", "undo ship b", "undo charge b"]);
  await failure(second.rerun());
  expect(take()).toEqual(["charge b", "ship b", "undo ship b", "undo charge b"]);
});

test("a large map's items are undone, with needs too large for a step's arguments", async ({ rig }) => {
  const { step, take } = world("ship");
  const doc = stage("doc", { needs: { any }, local: true, run: ({ any }) => "x".repeat(any < 40 ? 60_000 : 1) });
  const pay = step("pay", { doc }, { local: true });
  const each = mapStage("each", { pipeline: define("pay", pay), items: () => [...Array(101).keys()], concurrency: 20 });
  await rig.serve([define("p", step("ship", { each }))]);

  expect((await failure(rig.client.start("p", null))).stages.each.undo).toBe("undone");
  expect(new Set(take().filter((line) => line.startsWith("undo pay"))).size).toBe(101);
});

test("a run that is reset after an undo does not go on as if its work still stood", async ({ rig }) => {
  const { step, broken, take } = world("ship");
  await rig.serve([define("p", step("ship", { charge: step("charge") }))]);
  const run = await rig.client.start("p", null);
  await failure(run);
  broken.clear();

  const reset = await resetToStart(rig, run.id);
  expect((await failure(reset)).code).toBe("reset_after_undo");
  expect(take()).toEqual(["charge", "undo charge"]);
  await (await reset.rerun()).result();
  expect(take()).toEqual(["charge", "ship"]);
});

test("a rerun of an older run follows the newest, so it neither ships on a refund nor refunds what shipped", async ({
  rig,
}) => {
  const { step, broken, take } = world("ship");
  const go = eventStage("go", { needs: { charge: step("charge") }, schema: z.null() });
  await rig.serve([define("p", step("ship", { go }))]);
  const first = await rig.client.start("p", null);
  await first.send("go");
  await failure(first);
  await failure(first.rerun());
  expect(take()).toEqual(["charge", "undo charge", "charge", "undo charge"]);

  broken.clear();
  await (await first.rerun()).result();
  expect(take()).toEqual(["charge", "ship"]);
  broken.add("ship");
  await failure(first.rerun({ from: "ship" }));
  expect(take()).toEqual([]);

  const open = await first.rerun({ from: "go" });
  await openApproval(open);
  expect(await failure(first.rerun())).toMatchObject({
    code: "id_conflict",
    message: expect.stringContaining(open.id),
  });
  expect((await rig.client.list()).map(({ pipeline }) => pipeline)).not.toContain("restage:rerun");
});

test("of reruns that start at the same moment, one runs", async ({ rig }) => {
  const { step } = world();
  await rig.serve([define("p", eventStage("go", { needs: { charge: step("charge") }, schema: z.null() }))]);
  const first = await rig.client.start("p", null);
  await openApproval(first);
  await first.cancel();
  await failure(first);

  const reruns = await Promise.all([first.rerun(), first.rerun(), first.rerun()]);
  const states = () => Promise.all(reruns.map(async (run) => (await run.status()).state));
  await expect.poll(async () => (await states()).sort(), { timeout: 15_000 }).toEqual(["failed", "failed", "running"]);
});

test("a deploy that adds or drops an undo neither refunds a completed run nor charges under a refunded key", async ({
  rig,
}) => {
  const { step, broken, take } = world("ship");
  const versionOf = (version, options) =>
    define("p", step("ship", { charge: step("charge", {}, options) }, { undo: undefined }), version);
  await rig.serve([versionOf("with"), versionOf("without", { undo: undefined })]);

  const undone = await rig.client.start("p", null, { version: "with" });
  await failure(undone);
  await failure(undone.rerun({ version: "with" }));
  take();
  broken.clear();
  await (await undone.rerun({ version: "without" })).result();
  expect(take()).toEqual(["charge", "ship"]);

  broken.add("ship");
  const kept = await rig.client.start("p", null, { version: "without" });
  await failure(kept);
  broken.clear();
  await (await kept.rerun({ version: "without" })).result();
  broken.add("ship");
  await failure(kept.rerun({ version: "with", from: "ship" }));
  expect(take()).toEqual(["charge", "ship"]);
});

test("an undo is given needs and a result that fit no payload together", async ({ rig }) => {
  const sizes = [];
  const doc = stage("doc", { run: () => "x".repeat(1.2e6) });
  const undo = (result, needs) => sizes.push(result.length, needs.doc.length);
  const copy = stage("copy", { needs: { doc }, run: () => "y".repeat(1e6), undo });
  await rig.serve([define("p", stage("last", { needs: { copy }, run: () => Promise.reject(declined()) }))]);
  const run = await rig.client.start("p", null);
  await expect(run.result({ signal: AbortSignal.timeout(20_000) })).rejects.toMatchObject({ stage: "last" });
  expect(sizes).toEqual([1e6, 1.2e6]);
});

test("a rerun is refused where it cannot know what stands: after a terminate in an undo, and of a child", async ({
  rig,
}) => {
  const { step, broken, take } = world("ship");
  const [begun, gate] = [latch(), latch()];
  const undo = () => {
    begun.release();
    return gate;
  };
  const pay = define("pay", step("charge", {}, { undo }));
  await rig.serve([define("p", step("ship", { paid: pipelineStage("paid", { pipeline: pay, input: () => null }) }))]);
  const run = await rig.client.start("p", null);
  await begun;
  await rig.client.temporal.workflow.getHandle(run.id).terminate();
  gate.release();
  broken.clear();

  expect(await failure(run.rerun())).toMatchObject({ code: "undo_unfinished" });
  const started = (await rig.history(run.id)).find((event) => event.childWorkflowExecutionStartedEventAttributes);
  const child = rig.client.get(started.childWorkflowExecutionStartedEventAttributes.workflowExecution.workflowId);
  expect((await failure(child.rerun())).message).toContain(`Rerun "${run.id}"`);
  await (await run.rerun({ from: "paid" })).result();
  expect(take()).toEqual(["charge", "charge", "ship"]);
});

test("the finished rounds of an optional loop that failed are undone, though the run completes", async ({ rig }) => {
  const { step, take } = world();
  const input = (_, last) => (last ? 2 : 1);
  const tries = loopStage("tries", { pipeline: define("pay", step("pay")), input, until: () => false, maxRounds: 2 });
  await rig.serve([define("p", step("bill", { tries: optional(tries) }))]);
  await (await rig.client.start("p", null)).result();
  expect(take()).toEqual(["pay 1", "pay 2", "bill", "undo pay 2", "undo pay 1"]);
});
