import { randomBytes } from "node:crypto";
import { readdirSync } from "node:fs";
import { execa } from "execa";
import { input, pipeline, stage } from "restage";
import { BatchError, runBatch } from "restage/client";
import { expect } from "vitest";
import { z } from "zod";
import { test } from "../support/rig.js";
import { collect, latch } from "../support/watch.js";
import { batchCommand } from "./batch-command.js";
import { once } from "./fixtures/orders.mjs";
import { scratchFolder } from "./scratch-folder.js";

/** A pipeline that gives back its amount, and notes each that it ran for. */
function amounts(version = "1", ran: number[] = []) {
  const row = input(z.object({ id: z.string(), amount: z.number() }));
  const output = stage("note", { needs: { row }, run: ({ row }) => ran.push(row.amount) && row.amount });
  return { ran, echo: pipeline("echo", { version, input: row, output }) };
}

const outputsOf = async (batch) => (await collect(batch.results())).map((row) => row.output ?? row.error.message);

test("rows come from a generator, and the command resumes the same results from a JSON array", async ({ rig }) => {
  await rig.spawn(new URL("./fixtures/orders.mjs", import.meta.url));
  rig.sim.reply(({ user }) => `re ${user}`);
  const { folder, batch, outputs, paidFor } = batchCommand(rig);
  async function* rows() {
    yield* [{ text: "a" }, { text: "b", count: 1n }, undefined, { text: "c", count: Number.NaN }, { text: "a" }];
  }
  const first = await runBatch(rig.client, once, { rows: rows(), out: folder.path("out.jsonl") });
  expect(first.tally).toMatchObject({ total: 5, completed: 2, failed: 3, left: 0 });
  expect(await outputsOf(first)).toEqual([
    "re a",
    expect.stringContaining("BigInt"),
    expect.stringContaining("undefined"),
    expect.stringContaining('"count" is NaN'),
    "re a",
  ]);
  expect(readdirSync(folder.path())).toEqual(["out.jsonl"]);

  folder.write("rows.json", JSON.stringify([{ text: "new" }, { text: "a" }, { text: "a" }], null, 2));
  expect((await batch({ rows: "rows.json" })).exitCode).toBe(0);
  expect(outputs()).toEqual(["re new", "re a", "re a"]);
  expect(paidFor()).toEqual(["a", "a", "new"]);
});

test("an abort leaves the runs going, and the next call joins them", async ({ rig }) => {
  await rig.serve([once]);
  const [rest, stop] = [latch(), new AbortController()];
  rig.sim.reply(() => {
    stop.abort();
    return { text: "Late.", holdQueued: rest };
  });
  const options = { rows: new Set([{ text: "a" }]), out: scratchFolder().path("out.jsonl") };
  expect((await runBatch(rig.client, once, { ...options, signal: stop.signal })).tally.left).toBe(1);
  rest.release();
  expect(await outputsOf(await runBatch(rig.client, once, options))).toEqual(["Late."]);
  expect(rig.sim.ledger).toHaveLength(1);
});

test("a call that cannot begin runs nothing and leaves no file", async ({ rig }) => {
  const { echo, ran } = amounts();
  const folder = scratchFolder();
  const call = (options) => runBatch(rig.client, echo, { rows: [], out: folder.path("out.jsonl"), ...options });
  function* broken() {
    yield { id: "a", amount: 1 };
    throw new Error("The cursor was closed.");
  }
  await expect(call({ signal: AbortSignal.timeout(50) })).rejects.toMatchObject({ name: "TimeoutError" });
  await rig.serve([echo]);
  await expect(call({ rows: broken() })).rejects.toThrow("The cursor was closed.");
  await expect(call({ rows: { id: "a" } })).rejects.toThrow(/rows: expected the path of a file, or an iterable/);
  await expect(call({ onNewVersion: "kep" })).rejects.toThrow(/onNewVersion/);
  expect([ran, readdirSync(folder.path())]).toEqual([[], []]);
});

test("the pipeline's own version is used, and a new one is refused in the library's words", async ({ rig }) => {
  const [one, two] = [amounts("1"), amounts("2")];
  await rig.serve([one.echo, two.echo]);
  const options = { rows: [{ id: "a", amount: 1 }], out: scratchFolder().path("out.jsonl") };
  await runBatch(rig.client, one.echo, options);
  const refusal = await runBatch(rig.client, "echo", options).catch((error) => error);
  expect(refusal).toBeInstanceOf(BatchError);
  expect(refusal).toMatchObject({ remedy: "keep-or-redo", message: expect.stringContaining('onNewVersion: "keep"') });
  expect([one.ran, two.ran]).toEqual([[1], []]);
});

/** What release 0.1 made of `a,1.234`, which it took at face value whatever the column showed. */
const RELEASED =
  '{"format":1,"batch":"BATCH","pipeline":"echo","row":1,"line":2,"digest":"e22ebf68e7017994b2b6637fb97bc9ac","copy":1,"version":"1","runId":"r","status":"completed","output":1.234}\n';

test.for([
  ["settles", 'id,amount\na,1.234\nb,"0,5"', [1.234, 0.5]],
  ["contradicts itself", 'id,amount\na,1.234\nb,"0,5"\nc,2.5', [1.234, 0.5, 2.5]],
] as const)("a result at face value is not paid for again when its column %s", async ([, csv, outputs], { rig }) => {
  const { echo, ran } = amounts();
  await rig.serve([echo]);
  const folder = scratchFolder();
  const notices: string[] = [];
  const files = {
    rows: folder.write("rows.csv", csv),
    out: folder.write("out.jsonl", RELEASED.replace("BATCH", randomBytes(6).toString("hex"))),
  };
  const call = (options = {}) =>
    runBatch(rig.client, echo, { ...files, observer: { notice: (text) => notices.push(text) }, ...options });

  expect(await outputsOf(await call())).toEqual(outputs);
  expect((await call()).tally).toMatchObject({ reused: outputs.length, atFaceValue: 1 });
  expect(ran.toSorted()).toEqual(outputs.slice(1));
  expect(notices).toContainEqual(expect.stringContaining("Kept 1 of the earlier results"));
  expect((await outputsOf(await call({ decimal: "," })))[0]).toBe(1234);
});

test("rows and results have the pipeline's types", async () => {
  const flags = ["--noEmit", "--ignoreConfig", "--strict", "--skipLibCheck", "--module", "nodenext", "--types", "node"];
  const { stdout } = await execa("tsc", [...flags, "test/batch/fixtures/types.ts"], {
    preferLocal: true,
    reject: false,
  });
  expect(stdout).toBe("");
});
