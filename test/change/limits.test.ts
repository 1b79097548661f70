import { Client, Connection } from "@temporalio/client";
import { approvalStage, llmStage, mapStage, openai, pipelineStage, stage } from "restage";
import { expect } from "vitest";
import { z } from "zod";
import { type Rig, test } from "../support/rig.js";
import { collect, deltas, numbered, ofKind, until } from "../support/watch.js";
import { any, define, openApproval } from "./scenario.js";

/** A closed run's events, read through `connect()` and through a Temporal client with the SDK's defaults. */
async function readWithBothClients(rig: Rig, id: string) {
  const connection = await Connection.connect({ address: rig.address });
  try {
    const reads = [];
    for (const client of [rig.client, await rig.connect({ client: new Client({ connection }) })]) {
      expect((await client.get(id).status()).state).toBe("completed");
      reads.push(await collect(client.get(id).events()));
    }
    return reads;
  } finally {
    await connection.close();
  }
}

test("a map over 50 documents of 60 KB can be read, with no payload folder", async ({ rig }) => {
  const child = define("child", stage("size", { local: true, needs: { any }, run: ({ any }) => any.length }));
  const items = () => numbered(50).map((name) => name.padEnd(60_000, "x"));
  await rig.serve([define("p", mapStage("each", { items, pipeline: child }))]);
  const run = await rig.client.start("p", null);
  expect((await run.result()).output).toEqual(Array(50).fill(60_000));

  for (const events of await readWithBothClients(rig, run.id)) expect(ofKind(events, "stage:end")).toHaveLength(51);
});

test("a run with an answer of 1.5 MB can be read, with no payload folder", async ({ rig }) => {
  rig.sim.reply({ chunks: ["x".repeat(1_500_000)] });
  await rig.serve([define("p", llmStage("write", { model: openai("m"), prompt: "Write." }))]);
  const run = await rig.client.start("p", null);
  expect((await run.result()).output.length).toBe(1_500_000);

  for (const events of await readWithBothClients(rig, run.id)) expect(deltas(events).join("").length).toBe(1_500_000);
});

async function descendants(rig: Rig, id: string): Promise<string[]> {
  const started = (await rig.history(id)).flatMap((event) => event.childWorkflowExecutionStartedEventAttributes ?? []);
  const ids = started.map(({ workflowExecution }) => workflowExecution.workflowId);
  return [...ids, ...(await Promise.all(ids.map((child) => descendants(rig, child)))).flat()];
}

// Temporal allows an id 1,000 bytes, and on PostgreSQL 255 characters.
for (const [limit, letter] of Object.entries({ characters: "x", bytes: "語" })) {
  test(`a run id of many ${limit} can have nested children, which are answered and reused`, async ({ rig }) => {
    const ok = approvalStage("ok", { question: "Go on?", answer: z.boolean() });
    const inner = define("inner", llmStage("write", { needs: { ok }, model: openai("m"), prompt: "Write." }));
    const middle = define("middle", mapStage("each".padEnd(100, letter), { items: () => [1], pipeline: inner }));
    const name = "sub".padEnd(100, letter);
    rig.sim.next({ httpError: { status: 429, code: "insufficient_quota" } }, "Written.");
    await rig.serve([define("p", pipelineStage(name, { pipeline: middle, input: () => null }))]);
    const run = await rig.client.start("p", null, { id: rig.taskQueue.padEnd(200, letter) });
    await run.answer((await openApproval(run)).approvalId, true);
    await expect(run.result()).rejects.toMatchObject({ code: "quota" });

    const ids = await descendants(rig, run.id);
    expect(ids).toHaveLength(2);
    for (const id of ids) expect.soft(id.length).toBeLessThanOrEqual(255);
    // Nobody answers the rerun, so it can only end by finding the earlier yes.
    expect((await (await run.rerun()).result()).output).toEqual(["Written."]);
  });
}

test("a pipeline may be named like a method that every object has", async ({ rig }) => {
  const names = ["toString", "constructor", "valueOf"];
  await rig.serve(names.map((name) => define(name, stage("greet", { run: () => `Hello from ${name}` }))));

  for (const name of names) {
    expect((await (await rig.client.start(name, null)).result()).output).toBe(`Hello from ${name}`);
  }
});

test("a stray signal that is named like Restage's own is ignored", async ({ rig }) => {
  await rig.serve([define("p", approvalStage("ok", { question: "Go on?", answer: z.boolean() }))]);
  const run = await rig.client.start("p", null);
  const { approvalId } = await openApproval(run);
  for (const args of [[], [null], ["text"], [{}]]) {
    await rig.client.temporal.workflow.getHandle(run.id).signal("restage: x", ...args);
  }

  expect((await run.status()).waiting).toMatchObject([{ approvalId }]);
  await run.answer(approvalId, true);
  expect((await run.result()).output).toBe(true);
  expect((await collect(run.events())).at(-1)).toMatchObject({ kind: "pipeline:end", status: "completed" });
});

const plansFromTheFuture = {
  "a newer format": (plan) => ({ ...plan, format: 999 }),
  "an unknown kind of stage": (plan) => ({ ...plan, stages: plan.stages.map((each) => ({ ...each, kind: "novel" })) }),
  "a gap that trips the engine": (plan) => ({
    ...plan,
    stages: plan.stages.map((each) => ({ ...each, timing: null })),
  }),
};

for (const [what, alter] of Object.entries(plansFromTheFuture)) {
  test(`a plan with ${what} fails the workflow task, and leaves the run open`, async ({ rig }) => {
    let ran = 0;
    const known = define("p", stage("charge", { run: () => ++ran }));
    await rig.serve([{ ...known, plan: alter(known.plan) }]);
    const handle = rig.client.temporal.workflow.getHandle((await rig.client.start("p", null)).id);
    const state = async () => (await handle.describe()).status.name;
    const taskFailed = async () =>
      (await rig.history(handle.workflowId)).some((event) => event.workflowTaskFailedEventAttributes);
    await until(async () => (await taskFailed()) || (await state()) !== "RUNNING");

    expect({ state: await state(), ran }).toEqual({ state: "RUNNING", ran: 0 });
    await handle.terminate();
  });
}
