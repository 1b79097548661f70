// An agent that looks orders up, and refunds one only with a person's yes.
//   npx restage dev examples/agent.ts
//   npx restage run agent --id order-1 --input '{"request":"Order A-100 arrived broken. Please refund it."}'
//   npx restage answer order-1 assist --value true      (if the model asks for a refund)
import { input, llmStage, openai, pipeline, tool } from "restage";
import { z } from "zod";

const orders = new Map([
  ["A-100", { item: "teapot", paid: 24, status: "delivered" }],
  ["A-101", { item: "kettle", paid: 59, status: "in transit" }],
]);
const refunds = new Map<string, string>();

const findOrder = tool("find_order", {
  description: "Gives an order's item, price and status.",
  input: z.object({ id: z.string().describe("Such as A-100.") }),
  run: ({ id }) => orders.get(id) ?? `There is no order ${id}.`,
});

const refund = tool("refund", {
  description: "Pays an order back in full.",
  input: z.object({ id: z.string() }),
  approval: true,
  run: ({ id }, { idempotencyKey }) => {
    // A crash or a rerun can make a tool run twice. The key is the same both times, so the refund is made once.
    refunds.set(idempotencyKey, id);
    return `Order ${id} has been refunded.`;
  },
});

const message = input(z.object({ request: z.string() }));

const assist = llmStage("assist", {
  needs: { message },
  model: openai("gpt-5.4"),
  system: "You help a shop's customers. Look an order up before you act on it.",
  prompt: ({ message }) => message.request,
  tools: [findOrder, refund],
});

export const agent = pipeline("agent", { version: "1", input: message, output: assist });
