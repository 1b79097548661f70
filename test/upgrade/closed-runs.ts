import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import type { PipelineEvent } from "restage";
import type { Run } from "restage/client";
import { expect } from "vitest";
import { collect, watch } from "../support/watch.js";
import { answerTo, type Case, type Release, timesAndKeys } from "./deployment.js";

/** Stages that run side by side have no order among themselves. */
function byStage(events: PipelineEvent[]) {
  const stageOf = (event: PipelineEvent) => ("stageId" in event ? event.stageId : "");
  return events.toSorted((a, b) => stageOf(a).localeCompare(stageOf(b)));
}

/** All that can be read of a run, as JSON. */
async function readAll(run: Run) {
  const ending = await run.result().catch(({ code, stage, usage, stages }) => ({ code, stage, usage, stages }));
  const events = byStage(await collect(run.events()));
  return JSON.parse(JSON.stringify({ ending, status: await run.status(), events }));
}

async function answerLimit(run: Run) {
  await watch(run.events()).sees("stage:approval-requested");
  await run.answer("limit", 50);
}

/** Today's client may say more of a run than the old one did, but nothing else. */
function readsAsBefore(state: string, begin: (old: Release) => Promise<Run>): Case {
  return async (old) => {
    const run = await begin(old);
    const before = await readAll(run);

    return async ({ client }) => {
      expect(before.status.state).toBe(state);
      expect(await readAll(client.get(run.id))).toMatchObject(before);
    };
  };
}

export const closedRuns: Record<string, Case> = {
  "a tool loop reads as it did": readsAsBefore("completed", ({ client }) =>
    client.start("agent", { id: "read-loop" }, { live: true }),
  ),

  "a map that failed reads as it did": readsAsBefore("failed", ({ client }) =>
    client.start("orders", { id: "read-map", trouble: "throws", at: "charge" }),
  ),

  "an answered approval reads as it did": readsAsBefore("completed", async ({ client }) => {
    const run = await client.start("limited", { id: "read-approval" });
    await answerLimit(run);
    return run;
  }),

  "a run that was cancelled in mid-answer reads as it did": readsAsBefore("cancelled", async ({ client, hold }) => {
    hold("read-cancelled quote", 1);
    const run = await client.start("order", { id: "read-cancelled" }, { live: true });
    await watch(run.events()).sees("stage:llm-text-delta");
    await run.cancel();
    return run;
  }),

  async "a rerun of a completed run reuses its answer and its approval, and `from` gives a new key"(old) {
    const id = "completed";
    const run = await old.client.start("limited", { id }, { id });
    await answerLimit(run);
    const { output } = await run.result();

    return async ({ client, folder, effects, billed }) => {
      const again = await client.get(id).rerun({ from: "charge" });

      expect((await again.result()).output).toEqual(output);
      expect(billed(id)).toHaveLength(1);
      expect(timesAndKeys(effects(id))).toEqual({ [`${id} charge`]: [2, 2] });
      // Every case here rests on each worker having run its own release.
      expect(effects(id).map(({ release }) => release)).toEqual(
        [old.folder, folder].map((each) => pathToFileURL(join(each, "dist/src/index.js")).href),
      );
    };
  },

  async "a payload in the folder is read, and reused by a rerun"(old) {
    const id = "large";
    const output = { scan: "scan done".repeat(30_000), charge: "charge done" };
    await (await old.client.start("large", { id }, { id })).result();
    const files = readdirSync(join(old.dir, "payloads"));

    return async ({ client, effects }) => {
      expect(files).not.toEqual([]);
      expect((await client.get(id).result()).output).toEqual(output);
      expect((await (await client.get(id).rerun()).result()).output).toEqual(output);
      expect(timesAndKeys(effects(id))).toEqual({ [`${id} scan`]: [1, 1], [`${id} charge`]: [1, 1] });
    };
  },

  async "a repeated batch keeps its results, and finishes a failed row under its key"(old) {
    const [rows, out] = ["rows.csv", "results.jsonl"].map((file) => join(old.dir, file));
    writeFileSync(rows, "id,trouble,at\nbatch.a,,\nbatch.b,throws,charge\nbatch.c,,\n");
    const results = () => readFileSync(out, "utf8").trimEnd().split("\n");
    const first = await old.restage("batch", "order", rows, "--out", out);
    expect(first.exitCode, first.all).toBe(1);
    const [a, , c] = results().map((line) => JSON.parse(line));

    return async ({ restage, effects, billed }) => {
      const second = await restage("batch", "order", rows, "--out", out);

      expect(second.exitCode, second.all).toBe(0);
      expect(results().map((line) => JSON.parse(line))).toMatchObject([
        a,
        { status: "completed", output: { quote: answerTo("batch.b quote"), charge: "charge done" } },
        c,
      ]);
      expect(billed("batch")).toHaveLength(3);
      expect(timesAndKeys(effects("batch"))).toEqual({
        "batch.a charge": [1, 1],
        "batch.b charge": [2, 1],
        "batch.c charge": [1, 1],
      });
    };
  },
};
