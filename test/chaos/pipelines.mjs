// What the workers serve. Every prompt starts with its run's id, and every output depends on all that came before it.
import { subscribe } from "node:diagnostics_channel";
import { once } from "node:events";
import { appendFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { activityInfo } from "@temporalio/activity";
import {
  approvalStage,
  eventStage,
  input,
  llmStage,
  loopStage,
  mapStage,
  oneOf,
  openai,
  pipeline,
  pipelineStage,
  StageError,
  sleepStage,
  stage,
  tool,
} from "restage";
import { chatPipeline, chatStage, historyBudget } from "restage/chat";
import { z } from "zod";
import { effect, isOpen } from "../support/effects.mjs";
import { dataConverter } from "./codec.mjs";
import { settingsOf } from "./deploys.mjs";

// Added below the SDK, because a key, organization or header that differed would make each worker another account.
subscribe("undici:request:create", ({ request }) =>
  request.addHeader("x-caller", process.env.CHAOS_WORKER ?? "a watcher"),
);

// The blow "block": something in the worker keeps its event loop busy for several times as long as a lease lasts.
// Temporal's SDK takes SIGUSR2 for a request to shut down, so the signal is one that nothing else heeds.
process.on("SIGALRM", () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 5_000));

/** The sabotage: a model that is told which response to resume, and asks for a new one. With no account it is
 * never attached early, when it would have no request to send. */
function forgetful(model) {
  return {
    ...model,
    account: undefined,
    respond: (request) => model.respond({ ...request, resumeResponseId: undefined }),
  };
}

const wrap = process.env.CHAOS_BREAK_RESUME ? forgetful : (model) => model;
// Faults come far more often here than the default number of attempts is meant for.
const working = { heartbeatTimeout: "4s", retry: { maximumAttempts: 10, initialInterval: 100 } };
const job = input(z.object({ id: z.string(), item: z.string().optional() }));

/** Waits in the user's own code, and writes down when that was told to stop. */
async function untilStopped(id, signal) {
  const file = join(process.env.RIG_DIR, `${id}.waiting`);
  appendFileSync(file, "");
  if (!signal.aborted) await once(signal, "abort");
  appendFileSync(file, `${Date.now()}\n`);
  throw signal.reason;
}

/** Records a side effect. Its time is that of the step, as a paused worker may come to it much later. */
async function perform(id, stage, work, context) {
  const { idempotencyKey: key } = context;
  effect(JSON.stringify({ id, stage, work, key, at: activityInfo().scheduledTimestampMs }));
  await sleep(100);
  if (isOpen(`${id}.waits`)) await untilStopped(id, context.signal);
  if (isOpen(`${id}.throws`) && (work === "charge" || work === "pay bob")) {
    throw new StageError("The bank hung up.", { code: "bank" });
  }
  return `${work} done`;
}

const lookUp = (stageId, jobIdIn) =>
  tool("lookUp", {
    ...working,
    description: "Looks up a key.",
    input: z.object({ key: z.string() }),
    run: ({ key }, context) => perform(jobIdIn(context.needs), stageId, `look up ${key}`, context),
  });

const refund = (stageId) =>
  tool("refund", {
    ...working,
    description: "Pays an amount back.",
    input: z.object({ amount: z.number() }),
    approval: true,
    run: ({ amount }, context) => perform(context.needs.job.id, stageId, `refund ${amount}`, context),
  });

const act = (id, needs, options) =>
  stage(id, {
    ...working,
    ...options,
    needs: { job, ...needs },
    run: ({ job }, context) => perform(job.id, id, job.item ? `${id} ${job.item}` : id, context),
  });

const each = (child, items) =>
  mapStage("each", {
    ...working,
    needs: { job },
    pipeline: child,
    items: (needs) => items.map((item) => ({ id: needs.job.id, item })),
  });

/** One version of every pipeline, with the prompts and models of a deploy. */
export function pipelinesOf(deploy, version) {
  const define = (id, output) => pipeline(id, { version, input: job, output });
  const asking = (id) => {
    const { system, models } = settingsOf(id, deploy);
    return { system, model: models.map(({ name, ...options }) => wrap(openai(name, options))), maxAttempts: 10 };
  };
  const write = (id, needs = {}, settings = {}) =>
    llmStage(id, {
      ...asking(id),
      needs: { job, ...needs },
      prompt: ({ job, ...given }) => [job.id, job.item ?? [], ...Object.values(given), id].flat(2).join(" "),
      ...settings,
    });

  const quote = write("quote");
  const confirm = approvalStage("confirm", { needs: { quote }, question: "charge", answer: z.boolean() });
  const receipt = write("receipt", { charge: act("charge", { confirm, quote }) });
  // Each version has a stage that the others lack, so a run can finish only on its own.
  const stamp = stage(`stamp-${version}`, { ...working, local: true, run: () => version });
  const polite = chatStage("polite", ({ query }) => ({ query: `${query} please` }), { ...working, local: true });
  const { model, maxAttempts } = asking("chat:model");
  const agent = chatPipeline("agent", {
    ...asking("chat:model"),
    version,
    // It holds about four turns.
    stages: [historyBudget({ tokens: 250, count: (text) => Math.ceil(text.length / 4), summarise: model })],
    tools: [lookUp("chat:model", ({ request }) => request.query.split(" ")[0])],
  });

  const rounds = loopStage("refine", {
    ...working,
    needs: { job },
    pipeline: define("round", { text: write("redo"), job }),
    input: ({ job }, last) => ({ id: job.id, item: last ? "second" : "first" }),
    until: (last) => last.job.item === "second",
    maxRounds: 3,
  });
  const text = stage("text", { ...working, needs: { rounds }, local: true, run: ({ rounds }) => rounds.text });
  const never = stage("never", { ...working, needs: { text }, when: () => false, run: () => "the wrong branch" });

  const undo = (_, needs, context) => perform(needs.job.id, "hold", "undo hold", context);
  const holding = define("holding", act("hold", {}, { undo }));
  const held = pipelineStage("held", { ...working, needs: { job }, pipeline: holding, input: (needs) => needs.job });
  const nap = sleepStage("nap", { ...working, needs: { held }, for: 500 });
  const paid = eventStage("paid", { ...working, needs: { nap }, schema: z.string() });

  return {
    agent,
    refine: define("refine", oneOf(never, write("close", { text }))),
    booking: define("booking", write("confirm", { held, paid })),
    graph: define("graph", write("essay", { facts: act("facts"), outline: write("outline") })),
    schema: define(
      "schema",
      write("sort", {}, { output: z.object({ team: z.enum(["billing"]), reason: z.string() }) }),
    ),
    tools: define("tools", write("act", {}, { tools: [lookUp("act", ({ job }) => job.id)] })),
    map: define("map", each(define("item", write("note")), ["a", "b"])),
    chat: chatPipeline("chat", { model, maxAttempts, version, stages: [polite] }),
    order: define("order", { quote, receipt, stamp }),
    refunds: define("refunds", write("assist", {}, { tools: [refund("assist")] })),
    revised: define("revised", write("revise", {}, { tools: [refund("revise")] })),
    payroll: define("payroll", write("summary", { paid: each(define("wage", act("pay")), ["ann", "bob", "ann"]) })),
  };
}

const deploy = Number(process.env.CHAOS_DEPLOY ?? 1);
const versions = Array.from({ length: deploy }, (_, n) => `${n + 1}`);

/** Each deploy adds a version, and still serves the earlier ones. */
export const workerOptions = {
  dataConverter: dataConverter(),
  pipelines: versions.flatMap((each) => Object.values(pipelinesOf(deploy, each))),
};
