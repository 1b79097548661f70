import { openai, tool } from "restage";
import { chatPipeline, historyBudget } from "restage/chat";
import { z } from "zod";

const findOrder = tool("find_order", {
  description: "Gives an order's item, price and status.",
  input: z.object({ id: z.string() }),
  shown: true,
  run: ({ id }) => ({ id, item: "Glass teapot", paid: "$24", status: "delivered" }),
});

const refund = tool("refund", {
  description: "Pays an order back in full.",
  input: z.object({ id: z.string() }),
  approval: true,
  run: ({ id }, { idempotencyKey }) => {
    console.log(`Refunding ${id} under the key ${idempotencyKey}`);
    return `Order ${id} has been refunded.`;
  },
});

export const assistant = chatPipeline("assistant", {
  version: "1",
  model: openai("gpt-5.4"),
  system: "You help a tea shop's customers. Look an order up before you act on it. Write plain text.",
  stages: [historyBudget()],
  tools: [findOrder, refund],
});
