import { input, mapStage, pipeline, stage } from "restage";
import { expect } from "vitest";
import { z } from "zod";
import { test } from "../support/rig.js";
import { collect, ofKind } from "../support/watch.js";

const n = input(z.number());
const twice = stage("twice", { local: true, needs: { n }, run: ({ n }) => n * 2 });
const item = pipeline("item", { version: "1", input: n, output: twice });
const range = (count) => Array.from({ length: count }, (_, index) => index);
const each = mapStage("each", { needs: { n }, items: ({ n }) => range(n), pipeline: item, concurrency: 50 });
const all = pipeline("all", { version: "1", input: n, output: each });

test("a map over 5,000 items gives ordered results, reports progress, and keeps its history short", async ({ rig }) => {
  await rig.serve([all]);
  const run = await rig.client.start(all, 5_000);
  expect((await run.result()).output).toEqual(range(5_000).map((value) => value * 2));
  expect(ofKind(await collect(run.events()), "stage:progress").at(-1)).toMatchObject({ done: 5_000, failed: 0 });
  expect((await rig.history(run.id)).length).toBeLessThan(1_000);
}, 600_000);
