import * as fc from "fast-check";
import { llmStage, oneOf, openai, optional, stage } from "restage";
import { expect } from "vitest";
import { applyEntry } from "../../src/protocol/state/apply-entry.js";
import { newRunState } from "../../src/protocol/state/run-state.js";
import { culprit, readyStages } from "../../src/protocol/state/schedule.js";
import { any, declined, define } from "../change/scenario.js";
import { test } from "../support/rig.js";

const branch = (id, needs = {}) =>
  stage(id, {
    needs: { any, ...needs },
    when: ({ any }) => any.run.includes(id),
    run: ({ any }) => (any.fail === id ? Promise.reject(declined()) : id),
  });

test("oneOf gives the first branch listed that completed, is skipped if none did, and hides no failure", async ({
  rig,
}) => {
  const lookUp = stage("lookUp", {
    needs: { any },
    run: ({ any }) => (any.fail === "lookUp" ? Promise.reject(declined()) : 1),
  });
  const reply = oneOf(branch("billing", { lookUp }), branch("tech"));
  const sent = [];
  const send = stage("send", {
    needs: { reply },
    run: ({ reply }, { reports }) => sent.push(reply) && reports.reply.status,
  });
  await rig.serve([define("need", send), define("output", reply)]);
  const outcome = async (id, given) =>
    (await rig.client.start(id, given)).result().then(
      ({ output }) => output,
      ({ stage, code }) => [stage, code],
    );

  for (const [given, expected] of [
    [{ run: ["tech"] }, "tech"],
    [{ run: ["tech", "billing"] }, "billing"],
    [{ run: [] }, null],
    [{ run: ["tech", "billing"], fail: "tech" }, ["tech", "declined"]],
    [{ run: ["tech"], fail: "lookUp" }, ["lookUp", "declined"]],
  ]) {
    expect(await outcome("output", given)).toEqual(expected);
    expect(await outcome("need", given)).toEqual(typeof expected === "string" ? "completed" : expected);
  }
  expect(sent).toEqual(["tech", "billing"]);
});

test('with onError: "fail" an optional stage may be skipped, but a 401 in it or before it fails the run', async ({
  rig,
}) => {
  rig.sim.reply({ httpError: { status: 401 } });
  const draft = llmStage("draft", { model: openai("m"), prompt: "Sorry.", needs: { any }, when: ({ any }) => any });
  const apology = stage("apology", { needs: { draft }, run: ({ draft }) => draft });
  const needs = { apology: optional(apology, { onError: "fail" }) };
  await rig.serve([define("p", stage("letter", { needs, run: ({ apology = "none" }) => apology }))]);

  expect((await (await rig.client.start("p", false)).result()).output).toBe("none");
  await expect((await rig.client.start("p", true)).result()).rejects.toMatchObject({
    stage: "draft",
    code: "authentication",
    stages: { letter: { status: "skipped" } },
  });
});

test("a mistake in a branch is refused where it is written", () => {
  const a = branch("a");
  expect(() => oneOf(a)).toThrow(/two or more stages/);
  expect(() => oneOf(a, optional(branch("b")))).toThrow(/two or more stages/);
  expect(() => oneOf(a, oneOf(branch("b"), a))).toThrow(/"a" twice/);
  expect(() => optional(a, { onError: "throw" })).toThrow(/"onError"/);
});

test("in any graph of branches, each stage ends the same way in every order, and none runs after a failure that counts", async () => {
  const edge = fc.record({
    to: fc.array(fc.nat(), { minLength: 1, maxLength: 3 }),
    optional: fc.boolean(),
    failsOnError: fc.boolean(),
  });
  const node = fc.record({
    needs: fc.array(edge, { maxLength: 3 }),
    status: fc.constantFrom("completed", "completed", "failed", "skipped"),
  });
  const play = (graph, picks) => {
    const stages = graph.map(({ needs }, n) => {
      const edges = (n === 0 ? [] : needs).map(({ to, ...how }) => {
        const [stage, ...or] = new Set(to.map((each) => `${each % n}`));
        return { stage, or: or.length > 0 ? or : undefined, ...how };
      });
      return { kind: "task", id: `${n}`, needs: { ...edges } };
    });
    // The output is never lost, so that every stage gets its turn.
    const output = { record: { ...stages.map(({ id }) => ({ stage: id, optional: true })) } };
    const run = newRunState("p");
    applyEntry(run, { type: "planned", plan: { stages, output } }, 0);
    const [running, ran] = [[], []];
    for (;;) {
      for (const { plan } of readyStages(run)) {
        applyEntry(run, { type: "scheduled", step: plan.id }, 0);
        running.push(plan.id);
        ran.push(plan.id);
      }
      const [step] = running.splice(picks.next().value % running.length, 1);
      if (step === undefined) break;
      expect(run.stages.get(step).ended).toBeUndefined();
      applyEntry(run, { type: "report", report: { step, facts: [{ type: "ended", status: graph[step].status }] } }, 0);
    }
    for (const id of ran) {
      const needs = run.stages.get(id).plan.needs;
      expect(culprit({ ...run, plan: { stages, output: { record: needs } } })).toBeUndefined();
    }
    return [...run.stages.values()].map(({ ended }) => ended.status);
  };
  await fc.assert(
    fc.property(
      fc.array(node, { minLength: 1, maxLength: 10 }),
      fc.iterator(fc.nat(), { minLength: Infinity }),
      (graph, picks) => {
        expect(play(graph, picks)).toEqual(play(graph, picks));
      },
    ),
    { seed: 7, numRuns: 500 },
  );
});
