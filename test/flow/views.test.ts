import picocolors from "picocolors";
import {
  approvalStage,
  eventStage,
  input,
  loopStage,
  mapStage,
  oneOf,
  optional,
  pipeline,
  pipelineStage,
  sleepStage,
  stage,
} from "restage";
import { expect, test as plainTest } from "vitest";
import { z } from "zod";
import { mermaid } from "../../src/cli/mermaid.js";
import { frame } from "../../src/cli/terminal/frame.js";
import { addItemWaits, applyEvent, type RunView } from "../../src/client/run-view.js";
import { launch, restage } from "../cli/restage.js";
import { test } from "../support/rig.js";

const number = input(z.number());
const add = stage("add", { needs: { number }, local: true, run: ({ number }) => number + 1 });
const round = pipeline("round", { version: "1", input: number, output: add });
const refine = loopStage("refine", {
  pipeline: round,
  input: (_, last) => last ?? 0,
  until: (sum) => sum === 2,
  maxRounds: 1_000,
});
const reserve = stage("reserve", { needs: { refine }, run: () => 1, undo: () => {} });
const charge = stage("charge", {
  needs: { reserve },
  retry: { maximumAttempts: 1 },
  run: () => 1,
  undo: () => Promise.reject(new Error("the bank is shut")),
});
const gift = stage("gift", { when: () => false, run: () => 0 });
const paid = eventStage("paid", { needs: { cost: oneOf(gift, charge) }, schema: z.number(), timeout: "3 days" });
const rest = sleepStage("rest", { needs: { charge }, for: "24h" });
const order = pipeline("order", {
  version: "1",
  input: number,
  output: { paid, rest, gift: optional(gift, { onError: "fail" }) },
});

const screen = { columns: 80, rows: 24, now: 0, colors: picocolors.createColors(false) };

test("watch, show and the Web UI's summary tell of rounds, sleeps, events and a cancelled run's undos", async ({
  rig,
}) => {
  const cli = (...args: string[]) => restage(args, { env: rig.env });
  await rig.serve([order]);
  const run = await rig.client.start(order, 0, { id: `order-${rig.taskQueue}`, tags: { tenant: "acme" } });
  const watch = launch(["watch", run.id], { env: rig.env });
  await watch.prints(`paid: waits for an event. Send it with: restage send ${run.id} paid --value JSON`);
  await expect.poll(watch.output).toMatch(/rest: sleeps until \d{4}-.*Z\n/);

  const [open, refused] = await Promise.all([cli("show", run.id), cli("send", run.id, "paid", "--value", '"five"')]);
  expect(open.stdout).toMatch(/✓ refine .* 2 rounds/);
  expect(open.stdout).toContain("Tags: tenant=acme");
  expect(open.stdout).toMatch(/z rest .*sleeps until/);
  expect(open.stdout).toMatch(/\? paid .*\n +waits for an event\n +Send it with: restage send/);
  expect(open.stdout).not.toContain("restage answer");
  expect(refused).toMatchObject({ exitCode: 2, stderr: expect.stringContaining("The event was not sent") });
  const handle = rig.client.temporal.workflow.getHandle(run.id);
  const { currentDetails } = await handle.query<{ currentDetails: string }>("__temporal_workflow_metadata");
  expect(currentDetails).toContain("**Waiting for an event:** `paid`");
  expect(currentDetails).toContain("`refine` completed · round 2 of at most 1000");
  expect(currentDetails).toContain("**Tags:** `tenant=acme`");
  expect(currentDetails).toMatch(/`rest` running · sleeps until \d{4}-/);
  expect(currentDetails).not.toContain("an answer");

  expect((await cli("send", run.id, "paid", "--value", "5")).stdout).toBe("Sent paid.");
  await watch.prints("paid: completed");
  await run.cancel();
  const { stdout, stderr, exitCode } = await watch.done;
  expect(exitCode).toBe(1);
  expect(stdout).toContain("refine: round 2 of at most 1000 done");
  expect(stdout).toMatch(/charge: undo failed: the bank is shut.*\nreserve: undone/);
  expect(stderr).toContain('The undo of "charge" failed (error): the bank is shut');
  const closed = (await cli("show", run.id)).stdout;
  expect(closed).toMatch(/↩ reserve +undone[\s\S]*! charge +undo failed[\s\S]*The undo of "charge" failed/);
});

test("waits deep in a large map show on the parent, and any Temporal client reaches them through it", async ({
  rig,
}) => {
  const arrived = eventStage("arrived", { schema: z.string() });
  const agreed = approvalStage("agreed", { question: () => "Keep it?", answer: z.string() });
  const check = pipeline("check", { version: "1", input: number, output: { arrived, agreed } });
  const inner = pipelineStage("inner", {
    needs: { number },
    when: ({ number }) => number === 1,
    pipeline: check,
    input: () => 0,
  });
  const item = pipeline("item", { version: "1", input: number, output: inner });
  // The run is cancelled once item 1 is through, so that few of the items ever start.
  const each = mapStage("each", { pipeline: item, items: () => [...Array(101).keys()], concurrency: 1 });
  const many = pipeline("many", { version: "1", input: number, output: each });
  const outer = pipelineStage("outer", { pipeline: many, input: () => 0 });
  const top = pipeline("top", { version: "1", input: number, output: outer });
  await rig.serve([top]);
  const run = await rig.client.start(top, 0);
  const watch = launch(["watch", run.id], { env: rig.env });
  const waiting = async () => (await run.status()).waiting;
  const path = "outer/each[1]/inner";

  await expect.poll(waiting).toMatchObject([
    { stageId: `${path}/agreed`, question: "Keep it?" },
    { approvalId: `${path}/arrived`, event: true },
  ]);
  const [question] = await waiting();
  const commands = [`restage answer ${run.id} '${question?.approvalId}'`, `restage send ${run.id} '${path}/arrived'`];
  const shown = await restage(["show", run.id], { env: rig.env });
  for (const command of commands) {
    expect(shown.stdout).toContain(command);
    await expect.poll(watch.output).toContain(command);
  }

  const { workflow } = rig.client.temporal;
  await expect.poll(() => rig.client.list({ waiting: true })).toHaveLength(1);
  const [child] = await rig.client.list({ waiting: true });
  await workflow.getHandle(run.id).signal("restage:answer", question?.approvalId, "yes");
  await workflow.getHandle(run.id).signal("restage:event", `${path}/arrived`, "a parcel");
  expect((await rig.client.get(child?.id ?? "").result()).output).toEqual({ agreed: "yes", arrived: "a parcel" });
  expect(await waiting()).toEqual([]);
  await run.cancel();
  await watch.done;
});

plainTest("a frame shows only a loop's latest round, and says what to type however many items wait", () => {
  const view: RunView = new Map();
  const [plan] = order.plan.stages.filter(({ id }) => id === "refine");
  for (let done = 0; done < 1_000; done++) {
    applyEvent(view, { kind: "stage:progress", at: 0, stageId: "refine", done, failed: 0, total: 1_000 }, plan);
    applyEvent(view, { kind: "stage:start", at: 0, stageId: `refine[${done}]/add` });
    applyEvent(view, { kind: "stage:end", at: 0, stageId: `refine[${done}]/add`, status: "completed" });
  }
  expect(frame("r", view, screen)).toMatch(/^● refine .*round 1000 of at most 1000\n✓ refine\[999\]\/add .*$/);

  const names = Array.from({ length: 500 }, (_, index) => `each[${index}]/paid`);
  addItemWaits(
    view,
    names.map((name) => ({ wait: { approvalId: name, stageId: name, question: null, event: true }, since: 0 })),
  );
  const drawn = frame("r", view, screen);
  expect(drawn).toContain("restage send r 'each[0]/paid' --value JSON");
  expect(drawn).toMatch(/497 waiting: restage show r\n● refine/);
  expect(drawn.split("\n").length).toBeLessThan(screen.rows);
});

plainTest("a graph draws branches, loops, waits and undo", () => {
  const graph = mermaid([order.plan]);
  const node = (name: string): string | undefined => new RegExp(`(\\w+)\\W+"${name}`).exec(graph)?.[1];
  for (const line of [
    `${node("gift")} --> ${node("one of")}`,
    `${node("charge")} --> ${node("one of")}`,
    `${node("one of")} --> ${node("paid")}`,
    `${node("refine")} -->|"at most 1,000 rounds"| ${node("refine")}`,
    `${node("gift")} -.->|"must not fail"| p0out`,
    "charge<br>can be undone",
    "paid<br>waits for an event<br>for at most 3d",
    "rest<br>sleeps",
  ]) {
    expect(graph).toContain(line);
  }
});
