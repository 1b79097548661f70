import { llmStage, openai, StageError, stage, tool } from "restage";
import { expect } from "vitest";
import { z } from "zod";
import { test } from "../support/rig.js";
import { calls, define } from "./scenario.js";

const PASSWORD = "hunter2-hunter2";
const retry = { maximumAttempts: 2, initialInterval: 1 };

/** `fetch` refuses a URL with credentials before it connects, and quotes the URL in its error. */
const fetchOrders = async () => (await fetch(`https://svc:${PASSWORD}@127.0.0.1:9/internal-orders`)).status;

const agentWith = (run) =>
  llmStage("assist", {
    model: openai("m"),
    prompt: "Help.",
    tools: [tool("orders", { description: "Lists orders.", input: z.object({}), retry, run })],
  });

test("of a tool's own error, the model and the history learn only that the tool failed", async ({ rig }) => {
  await expect(fetchOrders()).rejects.toThrow(PASSWORD);
  rig.sim.next(calls("orders", {}), "Sorry.");
  await rig.serve([define("p", agentWith(fetchOrders))]);
  const run = await rig.client.start("p", null);
  await run.result();

  const told = rig.sim.ledger[1].request.toolResults[0].output;
  const secrets = new RegExp(`${PASSWORD}|internal-orders|includes credentials`, "g");
  expect.soft(told.match(secrets)).toBeNull();
  expect.soft((await rig.historyText(run.id)).match(secrets)).toBeNull();
  expect(told).toMatch(/failed/i);
});

test("a tool's StageError is told to the model, and the password in its cause is stored nowhere", async ({ rig }) => {
  const explained = () =>
    fetchOrders().catch((cause) => {
      throw new StageError("The order list is closed today.", { cause });
    });
  rig.sim.next(calls("orders", {}), "Sorry.");
  await rig.serve([define("p", agentWith(explained))]);
  const run = await rig.client.start("p", null);
  await run.result();

  expect(rig.sim.ledger[1].request.toolResults[0].output).toContain("The order list is closed today.");
  expect((await rig.historyText(run.id)).match(PASSWORD)).toBeNull();
});

for (const local of [false, true]) {
  test(`a ${local ? "local" : "code"} stage's error is stored without the credentials in its URL`, async ({ rig }) => {
    await rig.serve([define("p", stage("orders", { local, retry, run: fetchOrders }))]);
    const run = await rig.client.start("p", null);

    await expect(run.result()).rejects.toThrow("127.0.0.1:9/internal-orders");
    expect((await rig.historyText(run.id)).match(PASSWORD)).toBeNull();
  });
}
