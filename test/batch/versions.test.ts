import { once } from "node:events";
import { input, llmStage, openai, pipeline, stage } from "restage";
import { expect } from "vitest";
import { z } from "zod";
import { test } from "../support/rig.js";
import { latch } from "../support/watch.js";
import { batchCommand } from "./batch-command.js";

const KEEP = { flags: ["--on-new-version", "keep"] };
const REDO = { flags: ["--on-new-version", "redo"] };

/** Every version has the same first stage, which notes its executions, and a model stage of its own. */
function atVersion(version, lookedUp) {
  const order = input(z.object({ text: z.string() }));
  const text = stage("look-up", {
    needs: { order },
    run({ order }) {
      lookedUp.push(order.text);
      return order.text;
    },
  });
  const prompt = ({ text }) => `${text} v${version}`;
  const draft = llmStage(`draft-${version}`, { needs: { text }, model: openai("m"), prompt });
  return pipeline("once", { version, input: order, output: draft });
}

async function setUp(rig) {
  const command = batchCommand(rig);
  const held = latch();
  rig.sim.reply(({ user }) => ({ text: `re ${user}`, holdQueued: user.startsWith("slow") ? held : undefined }));
  const lookedUp = [];
  let worker = await rig.serve([atVersion("1", lookedUp)]);
  return {
    ...command,
    lookedUp,
    release: held.release,
    results: () => command.folder.lines("out.jsonl").map(({ version, output }) => `${version}: ${output}`),
    async deploy(...versions) {
      await worker.stop();
      worker = await rig.serve(versions.map((version) => atVersion(version, lookedUp)));
    },
    /** Runs the command until the model has been asked this, and interrupts it. */
    async interruptAt(prompt, options = {}) {
      const running = command.batch(options);
      await expect.poll(command.paidFor).toContain(prompt);
      running.kill("SIGINT");
      await running;
    },
  };
}

test("after the version changed, the command stops before paying until the user chooses", async ({ rig }) => {
  const { folder, writeRows, batch, deploy, results, paidFor, lookedUp } = await setUp(rig);
  writeRows("a");
  await batch();
  const before = folder.read("out.jsonl");
  await deploy("2");
  writeRows("a", "b");
  const { exitCode, stderr } = await batch();
  expect(exitCode).toBe(2);
  expect(stderr).toMatch(/version "1".*version "2".*--on-new-version keep.*--on-new-version redo/s);
  expect([folder.read("out.jsonl"), paidFor()]).toEqual([before, ["a v1"]]);

  expect((await batch(KEEP)).exitCode).toBe(0);
  expect(results()).toEqual(["1: re a v1", "2: re b v2"]);
  expect((await batch(REDO)).exitCode).toBe(0);
  expect(results()).toEqual(["2: re a v2", "2: re b v2"]);
  expect((await batch()).exitCode).toBe(0);
  expect(paidFor()).toEqual(["a v1", "a v2", "b v2"]);
  expect(lookedUp).toEqual(["a", "b"]);
});

test("a redo that fails or is interrupted keeps the old result, and pays for no answer twice", async ({ rig }) => {
  const { folder, writeRows, batch, deploy, interruptAt, results, paidFor, lookedUp } = await setUp(rig);
  writeRows("a");
  await batch();
  await deploy("2");
  rig.sim.next({ refusal: "no" });
  expect((await batch(REDO)).exitCode).toBe(1);
  expect(folder.lines("out.jsonl")).toMatchObject([
    { version: "1", output: "re a v1", failedRedo: { version: "2", error: { code: "refusal" } } },
  ]);

  const hold = latch();
  rig.sim.next({ text: "re a v2", holdQueued: hold });
  const second = batch(REDO);
  await expect.poll(paidFor).toHaveLength(3);
  second.kill("SIGINT");
  expect([(await second).exitCode, results()]).toEqual([130, ["1: re a v1"]]);
  hold.release();
  expect((await batch(REDO)).exitCode).toBe(0);
  expect([results(), paidFor()]).toEqual([["2: re a v2"], ["a v1", "a v2", "a v2"]]);
  expect(folder.lines("out.jsonl")[0]).not.toHaveProperty("failedRedo");

  await deploy("3");
  await interruptAt("a v3", REDO);
  await batch(REDO);
  expect([results(), paidFor()]).toEqual([["3: re a v3"], ["a v1", "a v2", "a v2", "a v3"]]);
  expect(lookedUp).toEqual(["a"]);
});

test("a redo starts afresh when Temporal has forgotten the old run", async ({ rig }) => {
  const { folder, writeRows, batch, deploy, results } = await setUp(rig);
  writeRows("a");
  await batch();
  folder.write("out.jsonl", folder.read("out.jsonl").replace(/"runId":"[^"]*"/, '"runId":"forgotten"'));
  await deploy("2");
  expect([(await batch(REDO)).exitCode, results()]).toEqual([0, ["2: re a v2"]]);
});

test.for([
  { choice: KEEP, lines: ["1: re slow v1"], paid: ["slow v1"] },
  { choice: REDO, lines: ["2: re slow v2"], paid: ["slow v1", "slow v2"] },
])("a run that was left in flight is not taken for the new version's: $choice.flags", async (expected, { rig }) => {
  const { writeRows, batch, deploy, interruptAt, release, results, paidFor } = await setUp(rig);
  writeRows("slow");
  await interruptAt("slow v1");
  await deploy("1", "2");
  expect(await batch()).toMatchObject({ exitCode: 2, stderr: expect.stringContaining('version "1"') });

  const chosen = batch(expected.choice);
  await once(chosen.stderr, "data");
  release();
  expect((await chosen).exitCode).toBe(0);
  expect([results(), paidFor()]).toEqual([expected.lines, expected.paid]);
});

test("a run that finished unrecorded keeps the version that made it", async ({ rig }) => {
  const { writeRows, batch, deploy, interruptAt, release, results, paidFor } = await setUp(rig);
  writeRows("slow");
  await interruptAt("slow v1");
  release();
  await expect.poll(async () => (await rig.client.list())[0]?.state).toBe("completed");
  await deploy("2");
  expect((await batch()).exitCode).toBe(2);
  expect([(await batch(KEEP)).exitCode, results(), paidFor()]).toEqual([0, ["1: re slow v1"], ["slow v1"]]);
});

test("a run in flight whose version no worker has is given up, and its row runs under the new one", async ({ rig }) => {
  const { writeRows, batch, deploy, interruptAt, release, results } = await setUp(rig);
  writeRows("slow");
  await interruptAt("slow v1");
  await deploy("2");
  release();
  expect(await batch(REDO)).toMatchObject({
    exitCode: 0,
    stderr: expect.stringContaining('No worker has version "1"'),
  });
  expect(results()).toEqual(["2: re slow v2"]);
});
