import { fileURLToPath } from "node:url";
import { Client, Connection } from "@temporalio/client";
import { NativeConnection, Worker } from "@temporalio/worker";
import { execa } from "execa";
import { input, llmStage, openai, pipeline } from "restage";
import { connect } from "restage/client";
import { expect, onTestFinished } from "vitest";
import { z } from "zod";
import { findTemporalCli } from "../../src/testing/temporal-cli.js";
import { test } from "../support/rig.js";
import { collect, deltas } from "../support/watch.js";

const who = input(z.object({ name: z.string() }));
const hello = llmStage("hello", { needs: { who }, model: openai("m"), prompt: ({ who }) => who.name });
const greet = pipeline("greet", { version: "1", input: who, output: hello });

async function serve(rig) {
  rig.sim.reply(({ user }) => (user === "nobody" ? { refusal: "No." } : `Hello, ${user}.`));
  await rig.serve([greet]);
}

test("the temporal CLI starts a run, and gets plain JSON", async ({ rig }) => {
  await serve(rig);
  const { stdout } = await execa(await findTemporalCli(), [
    ...["workflow", "execute", "--address", rig.address, "--task-queue", rig.taskQueue, "--type", "greet"],
    ...["--input", '{"name":"shell"}', "--output", "json"],
  ]);
  expect(JSON.parse(stdout).result).toMatchObject({
    output: "Hello, shell.",
    usage: { output: rig.sim.ledger[0].usage.output },
    stages: { hello: { status: "completed", responseId: rig.sim.ledger[0].id } },
  });
});

test("@temporalio/client starts a run with options, and a failure names stage, code and cause", async ({ rig }) => {
  await serve(rig);
  const connection = await Connection.connect({ address: rig.address });
  onTestFinished(() => connection.close());
  const client = new Client({ connection });
  const execute = (id, ...args) =>
    client.workflow.execute("greet", { taskQueue: rig.taskQueue, workflowId: rig.taskQueue + id, args });

  expect((await execute("a", { name: "sdk" }, { live: true })).output).toBe("Hello, sdk.");
  const wrapped = await connect({ client });
  expect(deltas(await collect(wrapped.get(`${rig.taskQueue}a`).events())).join("")).toBe("Hello, sdk.");
  await wrapped.close();

  await expect(execute("b", { name: "nobody" })).rejects.toMatchObject({
    cause: {
      type: "refusal",
      message: expect.stringMatching(/^Stage "hello" failed \(refusal\)/),
      details: [{ stage: "hello" }],
    },
  });
  for (const options of [{ lvie: true }, "live", { sources: 5 }]) {
    await expect(execute("c", { name: "sdk" }, options)).rejects.toMatchObject({ cause: { type: "invalid_input" } });
  }
});

test("a user's own workflow runs a pipeline as its child", async ({ rig }) => {
  await serve(rig);
  const connection = await NativeConnection.connect({ address: rig.address });
  const taskQueue = `${rig.taskQueue}-own`;
  const workflowsPath = fileURLToPath(new URL("./fixtures/parent-workflow.mjs", import.meta.url));
  const worker = await Worker.create({ connection, taskQueue, workflowsPath });
  const result = rig.client.temporal.workflow.execute("parent", {
    taskQueue,
    workflowId: taskQueue,
    args: [rig.taskQueue],
  });
  expect(await worker.runUntil(result)).toBe("Hello, child.");
  await connection.close();
});
