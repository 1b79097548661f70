import { existsSync, symlinkSync } from "node:fs";
import { startTemporal } from "restage/testing";
import { expect, onTestFinished } from "vitest";
import { keyText, rowKeys } from "../../src/batch/result-line.js";
import { test } from "../support/rig.js";
import { latch, until } from "../support/watch.js";
import { batchCommand } from "./batch-command.js";
import { gated, once, twice } from "./fixtures/orders.mjs";

async function setUp(rig) {
  await rig.serve([gated, once, twice]);
  rig.sim.reply(({ user }) => `re ${user}`);
  return batchCommand(rig);
}

/** Keeps the answers to the prompts that start with "slow" unfinished until the returned function is called. */
function holdSlowAnswers(rig) {
  const rest = latch();
  rig.sim.reply(({ user }) => ({
    chunks: ["re ", user],
    hold: user.startsWith("slow") ? { afterChunks: 1, until: rest } : undefined,
  }));
  return rest.release;
}

test("every row of an untidy file is accounted for, and the bad one is named by its line", async ({ rig }) => {
  const { folder, batch, paidFor } = await setUp(rig);
  folder.write("rows.jsonl", '\ufeff{"text":"a"}\r\n\r\n{"text":\r\n{"text":"b","count":-1}\r\n\r\n{"text":"c"}');
  const { exitCode, stderr } = await batch({ rows: "rows.jsonl" });
  expect(folder.lines("out.jsonl")).toMatchObject([
    { format: 1, row: 1, line: 1, status: "completed", output: "re a", usage: { input: expect.any(Number) } },
    { row: 2, line: 3, status: "failed", error: { code: "invalid_row" } },
    { row: 3, line: 4, status: "failed", error: { code: "invalid_input", message: expect.stringContaining("count") } },
    { row: 4, line: 6, status: "completed", output: "re c" },
  ]);
  expect(stderr).toContain("Row 2 (line 3): the line is not JSON");
  expect(stderr).toContain("2/4 done, 2 failed");
  expect(exitCode).toBe(1);
  expect(paidFor()).toEqual(["a", "c"]);
});

test("an ambiguous cell is named by row and column, and an option settles it", async ({ rig }) => {
  const { folder, batch, outputs, paidFor } = await setUp(rig);
  folder.write("rows.csv", "\ufeffText;Count\r\na;2\r\n;\r\nb;1.200\r\n");
  expect((await batch()).stderr).toContain(
    'Row 2 (line 4), column "Count": "1.200" could be 1.2 or 1200. Say which with --decimal',
  );
  expect((await batch({ flags: ["--decimal", ","] })).exitCode).toBe(0);
  expect(outputs()).toEqual(["re a", "re b"]);
  expect(paidFor()).toEqual(["a", "b"]);
});

test("after Temporal has forgotten the runs, only new and changed rows are paid for", async ({ rig }) => {
  const { writeRows, batch, outputs, paidFor } = await setUp(rig);
  writeRows("a", "b", "a", "c");
  await batch();
  const forgetful = await startTemporal();
  onTestFinished(() => forgetful.close());
  rig.env.TEMPORAL_ADDRESS = forgetful.address;
  await rig.spawn(new URL("./fixtures/orders.mjs", import.meta.url));
  writeRows("new", "c", "a", "B", "a");
  expect((await batch()).exitCode).toBe(0);
  expect(outputs()).toEqual(["re new", "re c", "re a", "re B", "re a"]);
  expect(paidFor()).toEqual(["B", "a", "a", "b", "c", "new"]);
});

test.for(["SIGINT", "SIGKILL"])("after %s the same command joins the runs in flight", async (signal, { rig }) => {
  const { writeRows, batch, outputs, paidFor } = await setUp(rig);
  const release = holdSlowAnswers(rig);
  writeRows("slow 1", "a", "slow 2", "z");
  const first = batch({ flags: ["--concurrency", "2"] });
  await expect.poll(paidFor).toEqual(["a", "slow 1", "slow 2"]);
  first.kill(signal);
  expect((await first).exitCode).toBe(signal === "SIGINT" ? 130 : undefined);
  expect(outputs()).toEqual(["re a"]);

  const second = batch();
  await expect.poll(paidFor).toContain("z");
  release();
  expect((await second).exitCode).toBe(0);
  expect(outputs()).toEqual(["re slow 1", "re a", "re slow 2", "re z"]);
  expect(paidFor()).toEqual(["a", "slow 1", "slow 2", "z"]);
});

test("a failed row runs again from the stage that failed, and its error cannot drive the terminal", async ({ rig }) => {
  const { writeRows, batch, outputs, paidFor } = await setUp(rig);
  rig.sim.reply(({ user }) => (user === "polish re a" ? { refusal: "\u001b[2Jno" } : `re ${user}`));
  writeRows("a", "b");
  const { stderr } = await batch({ pipeline: "twice" });
  expect(stderr).toContain("[2Jno");
  expect(stderr).not.toContain("\u001b");
  expect(outputs()).toEqual(["refusal", "re polish re b"]);

  rig.sim.reply(({ user }) => `re ${user}`);
  expect((await batch({ pipeline: "twice" })).exitCode).toBe(0);
  expect(outputs()).toEqual(["re polish re a", "re polish re b"]);
  expect(paidFor()).toEqual(["a", "b", "polish re a", "polish re a", "polish re b"]);
});

test("a row that fails after Ctrl-C keeps its finished stages", async ({ rig }) => {
  const { folder, writeRows, batch, outputs, paidFor } = await setUp(rig);
  const hold = latch();
  rig.sim.next({ text: "re a" }, { refusal: "no", holdQueued: hold });
  writeRows("a");
  const first = batch({ pipeline: "twice" });
  await expect.poll(paidFor).toEqual(["a", "polish re a"]);
  first.kill("SIGINT");
  await first;
  hold.release();
  const runId = `batch-${folder.read("out.jsonl.batch-id")}-${keyText(rowKeys()({ text: "a" }))}`;
  await expect(rig.client.get(runId).result()).rejects.toMatchObject({ code: "refusal" });

  expect((await batch({ pipeline: "twice" })).exitCode).toBe(0);
  expect(outputs()).toEqual(["re polish re a"]);
  expect(paidFor()).toEqual(["a", "polish re a", "polish re a"]);
});

test("a second command on the same results file is turned away", async ({ rig }) => {
  const { writeRows, batch, outputs, paidFor } = await setUp(rig);
  const release = holdSlowAnswers(rig);
  writeRows("slow");
  const first = batch();
  await expect.poll(paidFor).toEqual(["slow"]);
  expect(await batch()).toMatchObject({ exitCode: 2, stderr: expect.stringContaining("Another restage batch") });
  release();
  expect((await first).exitCode).toBe(0);
  expect(outputs()).toEqual(["re slow"]);
});

test("editing the rows during the batch stops it, and nothing is lost", async ({ rig }) => {
  const { writeRows, batch, outputs, paidFor } = await setUp(rig);
  const release = holdSlowAnswers(rig);
  writeRows("slow", "a", "b");
  const first = batch({ flags: ["--concurrency", "1"] });
  await expect.poll(paidFor).toEqual(["slow"]);
  writeRows("c", "slow", "a", "b");
  release();
  expect(await first).toMatchObject({ exitCode: 2, stderr: expect.stringContaining("changed while") });
  await batch();
  expect(outputs()).toEqual(["re c", "re slow", "re a", "re b"]);
  expect(paidFor()).toEqual(["a", "b", "c", "slow"]);
});

test("a mistake in the command costs nothing and overwrites nothing", async ({ rig }) => {
  const { folder, writeRows, batch, paidFor } = await setUp(rig);
  symlinkSync(writeRows("a"), folder.path("link"));
  folder.write("other.csv", "body\na");
  const mistakes = [
    [{ out: "link" }, "is the rows file"],
    [{ out: "other.csv" }, "not a result"],
    [{ out: "results.csv" }, "ends in .jsonl"],
    [{ rows: "other.csv" }, 'names "text"'],
    [{ flags: ["--decimal", "x"] }, "--decimal"],
    [{ flags: ["--delimiter", "ab"] }, "one character"],
    [{ flags: ["--on-new-version", "both"] }, "keep, redo"],
    [{ pipeline: "thrice" }, "thrice"],
  ];
  expect(await Promise.all(mistakes.map(([options]) => batch(options)))).toMatchObject(
    mistakes.map(([, message]) => ({ exitCode: 2, stderr: expect.stringContaining(message) })),
  );
  expect([folder.read("rows.csv"), folder.read("other.csv"), paidFor()]).toEqual(["text\na", "body\na", []]);
  expect(existsSync(folder.path("out.jsonl"))).toBe(false);
});

test("a batch says when its rows wait for a person", async ({ rig }) => {
  const { writeRows, batch, outputs } = await setUp(rig);
  writeRows("a", "b");
  const command = batch({ pipeline: "gated" });
  let progress = "";
  command.stderr.on("data", (chunk) => {
    progress += chunk;
  });
  await until(() => progress.includes("2 waiting: restage ls --waiting"));
  for (const { id } of await rig.client.list({ waiting: true })) await rig.client.get(id).answer("sign-off", true);
  expect((await command).exitCode).toBe(0);
  expect(outputs()).toEqual([true, true]);
});

test("a batch finishes when the reader of its progress has gone", async ({ rig }) => {
  const { writeRows, batch, outputs } = await setUp(rig);
  writeRows("a", "b");
  const command = batch();
  command.stderr.destroy();
  expect((await command).exitCode).toBe(0);
  expect(outputs()).toEqual(["re a", "re b"]);
});

test("the command says that it replaces simulated results", async ({ rig }) => {
  const { folder, writeRows, batch } = await setUp(rig);
  writeRows("a");
  const line = {
    format: 1,
    batch: "dev",
    pipeline: "once",
    row: 1,
    line: 2,
    ...rowKeys()({ text: "a" }),
    version: "1",
  };
  folder.write(
    "out.jsonl",
    `${JSON.stringify({ ...line, simulated: true, status: "completed", output: "made up" })}\n`,
  );
  expect(await batch()).toMatchObject({ exitCode: 0, stderr: expect.stringContaining("1 simulated result will be") });
  expect(folder.lines("out.jsonl")).toMatchObject([{ output: "re a" }]);
});
