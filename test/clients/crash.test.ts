import { expect } from "vitest";
import { test } from "../support/rig.js";
import { collect, deltas, latch, ofKind, until, watch } from "../support/watch.js";
import { outer, rank } from "./fixtures/pipelines.mjs";
import { frames, page, sources, thoughts } from "./reading.js";

const FILE = new URL("./fixtures/pipelines.mjs", import.meta.url);
const reasoning = "First bees and then wasps.";
const chunks = ['{"entries":[{"key":"bees","value":"da', 'nce"},{"key":"wa', 'sps","value":"st', 'ing"}]}'];

test("through a kill, both lanes give a child's reasoning, citations and partial values once", async ({ rig }) => {
  const [reasoned, written] = [latch(), latch()];
  rig.useSimulatorHere();
  rig.sim.next({
    reasoning,
    chunks,
    citations: [{ ...page(1), afterChunks: 1 }, page(2)],
    holdReasoning: { afterChunks: 2, until: reasoned },
    hold: { afterChunks: 2, until: written },
  });
  const worker = await rig.spawn(FILE);
  const run = await rig.client.start(outer, "insects", { live: true });
  const [direct, history] = [watch(run.events()), watch(rig.client.get(run.id).events())];
  const partials = watch(run.partials(rank));
  await history.sees("stage:llm-reasoning-delta", 2);
  await worker.kill();

  // With no worker, only the provider lane can bring these.
  reasoned.release();
  await direct.sees("stage:llm-citation");
  await until(() => partials.events.at(-1)?.value.bees === "dance");
  expect(thoughts(history.events)).toHaveLength(2);

  // A reader stops ahead of history, and another carries on from its cursor.
  const first = run.events();
  const before = [];
  for await (const event of first) if (before.push(event) && event.kind === "stage:llm-citation") break;
  const after = watch(rig.client.get(run.id).events({ after: first.cursor }));
  const browser = frames(run, { partials: true });

  await rig.spawn(FILE);
  await history.sees("stage:llm-citation");
  written.release();
  expect((await run.result()).output).toEqual(["bees", "wasps"]);
  expect(rig.sim.ledger).toHaveLength(1);

  const later = await collect(rig.client.get(run.id).events());
  expect(ofKind(later, "stage:llm-resumed")).toHaveLength(1);
  for (const events of [await direct.done, await history.done, [...before, ...(await after.done)], later]) {
    expect(thoughts(events)).toEqual(thoughts(later));
    expect([thoughts(events).join(""), sources(events), deltas(events)]).toEqual([
      reasoning,
      [page(1), page(2)],
      chunks,
    ]);
  }

  const shown = (await browser).map(({ event }) => event);
  expect([thoughts(shown), deltas(shown), sources(shown)]).toEqual([[], [], [page(1), page(2)]]);
  const steps = [{ bees: "da" }, { bees: "dance" }, { bees: "dance", wasps: "st" }, { bees: "dance", wasps: "sting" }];
  for (const all of [await partials.done, ofKind(shown, "stage:llm-partial")]) {
    expect(all.at(-1)).toMatchObject({ stageId: "inner/rank", attempt: 1, done: true, value: steps.at(-1) });
    const values = all.slice(0, -1).map(({ value }) => JSON.stringify(value));
    expect(values).toEqual(steps.map((step) => JSON.stringify(step)).filter((step) => values.includes(step)));
  }
});
