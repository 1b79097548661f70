import { input, llmStage, openai, pipeline, tool } from "restage";
import { createTestEnvironment } from "restage/testing";
import { expect, test, vi } from "vitest";
import { z } from "zod";

test("a stage asks again after an empty turn, within maxAttempts, and its tool runs once", async () => {
  const run = vi.fn(() => "refunded");
  const order = input(z.string());
  const agent = llmStage("agent", {
    needs: { order },
    model: openai("gpt-5.4"),
    prompt: ({ order }) => order,
    tools: [tool("refund", { description: "Refunds.", input: z.object({}), run })],
    maxAttempts: 2,
    retry: { initialInterval: 1 },
  });
  const refunds = pipeline("refunds", { version: "1", input: order, output: agent });
  await using env = await createTestEnvironment({ pipelines: [refunds] });
  const calling = { toolCalls: [{ name: "refund", arguments: {} }] };

  env.simulator.next(calling, "", "Done.");
  expect(await (await env.client.start(refunds, "A1")).result()).toMatchObject({ output: "Done." });
  expect(run).toHaveBeenCalledTimes(1);

  env.simulator.next(calling, "", "");
  await expect((await env.client.start(refunds, "A2")).result()).rejects.toThrow(/empty turn/);
  expect(env.simulator.ledger).toHaveLength(6);
});
