import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { input, llmStage, mapStage, openai, optional, pipeline, stage, tool } from "restage";
import { expect } from "vitest";
import { z } from "zod";
import { restage } from "../cli/restage.js";
import { type Rig, test } from "../support/rig.js";
import { any, calls, declined, define, resetToStart } from "./scenario.js";

const OUT_OF_CREDIT = { httpError: { status: 429, code: "insufficient_quota" } };

/** A stage that notes each key it is given, and then fails. */
function failingCharge(keys: string[], id = "charge") {
  return stage(id, {
    run(_, { idempotencyKey }) {
      keys.push(idempotencyKey);
      throw declined();
    },
  });
}

/** A model stage with a refund tool, which notes each key it is given. */
function assistant(keys: string[], outcome = () => "Refunded.") {
  const refund = tool("refund", {
    description: "Pays an order back.",
    input: z.object({ order: z.string() }),
    run(_, { idempotencyKey }) {
      keys.push(idempotencyKey);
      return outcome();
    },
  });
  return llmStage("assist", { model: openai("m"), prompt: "Refund order A.", tools: [refund] });
}

test("a repeated batch goes on from the rounds and tools that had finished", async ({ rig }) => {
  const keys: string[] = [];
  rig.sim.next(calls("refund", { order: "A" }), OUT_OF_CREDIT, "All done.");
  await rig.serve([pipeline("p", { version: "1", input: input(z.object({})), output: assistant(keys) })]);
  writeFileSync(join(rig.dir, "rows.jsonl"), "{}\n");
  const batch = () => restage(["batch", "p", "rows.jsonl", "--out", "out.jsonl"], { cwd: rig.dir, env: rig.env });

  expect(await batch()).toMatchObject({ exitCode: 1, stderr: expect.stringContaining("quota") });
  expect((await batch()).exitCode).toBe(0);

  const resultsSent = rig.sim.ledger.map(({ request }) => request.toolResults.map(({ output }) => output));
  expect(resultsSent).toEqual([[], ["Refunded."]]);
  expect(keys).toHaveLength(1);
});

test("a rerun of a rerun still repeats no finished round or tool", async ({ rig }) => {
  const keys: string[] = [];
  rig.sim.reply(({ toolResults }) => [calls("refund", { order: "A" }), OUT_OF_CREDIT][toolResults.length]);
  await rig.serve([define("p", assistant(keys))]);
  const first = await rig.client.start("p", null);
  await expect(first.result()).rejects.toMatchObject({ code: "quota" });
  const second = await first.rerun();
  await expect(second.result()).rejects.toMatchObject({ code: "quota" });
  rig.sim.reply(({ toolResults }) => [calls("refund", { order: "A" }), "All done."][toolResults.length]);

  expect((await (await second.rerun()).result()).output).toBe("All done.");
  expect(keys).toHaveLength(1);
  expect(rig.sim.ledger).toHaveLength(2);
});

const secondTries = {
  "its id is started again": (rig: Rig) => rig.client.start("p", "card", { id: rig.taskQueue }),
  "its id is started with onFailed rerun": (rig: Rig) =>
    rig.client.start("p", "card", { id: rig.taskQueue, onFailed: "rerun" }),
  "it is rerun": (rig: Rig) => rig.client.get(rig.taskQueue).rerun(),
  "it is reset": (rig: Rig) => resetToStart(rig, rig.taskQueue),
};

for (const [how, tryAgain] of Object.entries(secondTries)) {
  test(`a failed run's stage keeps its key when ${how}`, async ({ rig }) => {
    const keys: string[] = [];
    await rig.serve([define("p", failingCharge(keys))]);
    const run = await rig.client.start("p", "card", { id: rig.taskQueue });
    await expect(run.result()).rejects.toMatchObject({ code: "declined" });
    await expect((await tryAgain(rig)).result()).rejects.toMatchObject({ code: "declined" });

    expect(keys).toEqual([keys[0], keys[0]]);
  });
}

test("another input under the same id, or the same input under another id, has another key", async ({ rig }) => {
  const keys: string[] = [];
  await rig.serve([define("p", failingCharge(keys))]);
  for (const [id, card] of [
    ["one", "visa"],
    ["one", "amex"],
    ["two", "amex"],
  ]) {
    const run = await rig.client.start("p", card, { id: `${rig.taskQueue}-${id}` });
    await expect(run.result()).rejects.toMatchObject({ code: "declined" });
  }
  expect(new Set(keys).size).toBe(3);
});

test("two equal items, and equal tool calls in one round or two, each have a key of their own", async ({ rig }) => {
  const keys: string[] = [];
  const child = define("child", stage("charge", { run: (_, { idempotencyKey }) => keys.push(idempotencyKey) }));
  const each = mapStage("each", { items: () => ["A", "A"], pipeline: child });
  rig.sim.next(calls("refund", { order: "A" }, { order: "A" }), calls("refund", { order: "A" }), "All done.");
  await rig.serve([define("p", { each, assist: assistant(keys) })]);
  await (await rig.client.start("p", null)).result();

  expect(keys).toHaveLength(5);
  expect(new Set(keys).size).toBe(5);
});

test("a tool call that failed keeps its key when the model makes it again", async ({ rig }) => {
  const keys: string[] = [];
  const failsOnce = () => {
    if (keys.length === 1) throw declined();
    return "Refunded.";
  };
  rig.sim.next(calls("refund", { order: "A" }), calls("refund", { order: "A" }), "All done.");
  await rig.serve([define("p", assistant(keys, failsOnce))]);
  await (await rig.client.start("p", null)).result();

  expect(keys).toEqual([keys[0], keys[0]]);
});

test("`from` renews the keys of its stage and of those downstream, and no others", async ({ rig }) => {
  const keys = { quote: [], mail: [], aside: [] };
  const quote = stage("quote", { run: (_, { idempotencyKey }) => void keys.quote.push(idempotencyKey) });
  const mail = stage("mail", { needs: { quote }, run: (_, { idempotencyKey }) => keys.mail.push(idempotencyKey) });
  await rig.serve([define("p", { mail, aside: optional(failingCharge(keys.aside, "aside")) })]);
  const run = await rig.client.start("p", null);
  await run.result();
  await (await run.rerun({ from: "quote" })).result();

  expect(new Set([...keys.quote, ...keys.mail]).size).toBe(4);
  expect(keys.aside).toEqual([keys.aside[0], keys.aside[0]]);
});

test("a map item that moves keeps its key, and its result if it had one", async ({ rig }) => {
  const keys = { paid: [], unpaid: [], added: [] };
  const charge = stage("charge", {
    needs: { any },
    run({ any: order }, { idempotencyKey }) {
      keys[order].push(idempotencyKey);
      if (order === "unpaid" && keys.unpaid.length === 1) throw declined();
      return `${order} charged`;
    },
  });
  const child = define("child", charge);
  const over = (version, items) => define("p", mapStage("each", { items, pipeline: child, concurrency: 1 }), version);
  await rig.serve([over("1", () => ["paid", "unpaid"]), over("2", () => ["added", "paid", "unpaid"])]);
  const run = await rig.client.start("p", null, { version: "1" });
  await expect(run.result()).rejects.toMatchObject({ code: "declined" });

  const { output } = await (await run.rerun({ version: "2" })).result();
  expect(output).toEqual(["added charged", "paid charged", "unpaid charged"]);
  expect.soft(keys.paid).toHaveLength(1);
  expect.soft(keys.unpaid).toEqual([keys.unpaid[0], keys.unpaid[0]]);
  expect(new Set(Object.values(keys).flat()).size).toBe(3);
});
