// Served first by release 0.1 and then by today's code. Every prompt starts with its run's id.
import {
  approvalStage,
  input,
  llmStage,
  mapStage,
  openai,
  pipeline,
  pipelineStage,
  StageError,
  stage,
  tool,
} from "restage";
import { cachedTools, chatPipeline } from "restage/chat";
import { z } from "zod";
import { effect, isOpen, untilOpened } from "../support/effects.mjs";

/** `trouble` says what goes wrong until the upgrade, and `at` in which piece of work. */
const job = input(z.object({ id: z.string(), trouble: z.string().optional(), at: z.string().optional() }));
const define = (id, output) => pipeline(id, { version: "1", input: job, output });
const quick = { heartbeatTimeout: "3s" };

async function perform(work, { id, trouble, at }, { idempotencyKey: key }) {
  effect(JSON.stringify({ id, work, key, release: import.meta.resolve("restage") }));
  if (at !== work || isOpen("upgraded")) return `${work} done`;
  if (trouble === "hangs") return untilOpened("never");
  // A tool's error goes back to the model. A result that is not JSON fails the run, and leaves the call unfinished.
  if (trouble === "is not JSON") return 1n;
  throw new StageError("The bank hung up.", { code: "bank" });
}

const write = (id, settings) =>
  llmStage(id, { model: openai("gpt-5.4"), needs: { job }, prompt: (needs) => `${needs.job.id} ${id}`, ...settings });
const act = (id, needs) =>
  stage(id, { ...quick, needs: { job, ...needs }, run: (given, context) => perform(id, given.job, context) });

const quote = write("quote");
const charge = act("charge", { quote });
export const order = define("order", { quote, charge });

const items = ({ job }) => ["a", "b", "c"].map((letter) => ({ ...(letter === "b" && job), id: `${job.id}.${letter}` }));
export const orders = define("orders", mapStage("each", { needs: { job }, pipeline: order, items, concurrency: 1 }));

const refund = (approval) =>
  tool("refund", {
    ...quick,
    description: "Pays an amount back.",
    input: z.object({ amount: z.number() }),
    approval,
    run: ({ amount }, context) => perform(`refund ${amount}`, context.needs.job, context),
  });
export const agent = define("agent", write("assist", { tools: [refund(false)] }));
export const careful = define("careful", write("assist", { tools: [refund(({ amount }) => amount > 1)] }));

const notify = tool("notify", {
  description: "Sends a notice.",
  input: job.schema,
  run: (args, context) => perform("notify", args, context),
});
export const chat = chatPipeline("chat", {
  version: "1",
  model: openai("gpt-5.4"),
  stages: [{ ...cachedTools({ tools: [notify], ttlMs: 0, timeoutMs: 600_000 }), ...quick }],
});

const limit = approvalStage("limit", { needs: { quote }, question: "How much at most?", answer: z.number() });
export const limited = define("limited", { limit, charge: act("charge", { limit }) });

const asChild = (child) => pipelineStage("inner", { needs: { job }, pipeline: child, input: (needs) => needs.job });
export const outer = define("outer", asChild(careful));

const scan = stage("scan", {
  needs: { job },
  run: async (needs, context) => (await perform("scan", needs.job, context)).repeat(30_000),
});
export const large = define("large", { scan, charge: act("charge", { scan }) });
