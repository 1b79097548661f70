import { input, llmStage, openai, pipeline, tool } from "restage";
import { publicEvent } from "restage/client";
import { expect } from "vitest";
import { z } from "zod";
import { test } from "../support/rig.js";
import { collect, deltas, ofKind } from "../support/watch.js";
import { page, sent, sources, thoughts } from "./reading.js";

const any = input(z.any());
const define = (id, output) => pipeline(id, { version: "1", input: any, output });
const ask = (id, options = {}) =>
  llmStage(id, { model: openai("m"), prompt: id, retry: { initialInterval: 1 }, ...options });
const signals = async (rig, { id }) =>
  (await rig.history(id)).filter((e) => e.workflowExecutionSignaledEventAttributes);

test("a browser gets the citations of an accepted or reused answer, and its reasoning only on request", async ({
  rig,
}) => {
  const look = tool("look", { description: "Looks.", input: z.object({}), run: () => "seen" });
  const draft = ask("draft");
  const reply = ask("reply", { needs: { draft }, tools: [look], check: (text) => text !== "PRIVATE" });
  const secret = { text: "PRIVATE", reasoning: "PRIVATE", citations: [page("PRIVATE")] };
  rig.sim.next(
    secret,
    secret,
    { reasoning: "Look.", toolCalls: [{ name: "look", arguments: {} }] },
    { reasoning: "Answer.", text: "Yes", citations: [page(1), page(2)] },
  );
  await rig.serve([define("p", reply)]);
  const run = await rig.client.start("p", null);
  const reported = { reasoning: "Look.\n\nAnswer.", citations: [page(1), page(2)] };
  expect((await run.result()).stages.reply).toMatchObject(reported);
  const rerun = await run.rerun();
  expect((await rerun.result()).stages.reply).toMatchObject({ ...reported, reused: true });

  const events = await collect(run.events());
  expect(thoughts(events)).toEqual(["PRIVATE", "PRIVATE", "Look.", "\n\nAnswer."]);
  expect(JSON.stringify(events.map(publicEvent))).not.toContain("PRIVATE");
  expect(sources(await sent(run, { select: (event) => ("citation" in event ? event : undefined) }))).toEqual(
    sources(events),
  );
  for (const each of [run, rerun]) {
    const [plain, open] = [await sent(each), await sent(each, { reasoning: true })];
    expect(JSON.stringify([plain, open])).not.toContain("PRIVATE");
    expect([thoughts(plain), sources(plain), deltas(plain)]).toEqual([[], reported.citations, ["Yes"]]);
    expect([thoughts(open), sources(open)]).toEqual([[reported.reasoning], reported.citations]);
  }
  const named = await sent(run, { stages: ["draft"], reasoning: true });
  expect(named.filter(({ stageId }) => stageId === "draft").map(({ kind }) => kind)).toEqual(
    ["start", "llm-reasoning-delta", "llm-text-delta", "llm-citation", "end"].map((kind) => `stage:${kind}`),
  );
});

test("a model that only returns them costs no more signals, and they fit beside the largest answer", async ({
  rig,
}) => {
  const extras = { reasoning: "思".repeat(150_000), citations: [page(1), page(1), page(2)] };
  const own = (id, response) => define(id, ask("own", { model: { respond: async () => response } }));
  const large = "x".repeat(1_990_000);
  await rig.serve([
    own("bare", { output: "Hi" }),
    own("rich", { output: "Hi", ...extras }),
    own("full", { output: large, ...extras }),
  ]);
  const [bare, rich, full] = await Promise.all(["bare", "rich", "full"].map((id) => rig.client.start(id, null)));
  await bare.result();
  expect((await rich.result()).stages.own).toMatchObject({ citations: [page(1), page(2)], truncated: true });
  expect((await signals(rig, rich)).length).toBe((await signals(rig, bare)).length);
  for (const run of [rich, full]) {
    const events = await collect(run.events());
    expect([thoughts(events).join("").length, sources(events)]).toEqual([100_000, [page(1), page(2)]]);
    expect(ofKind(events, "stage:end")).toMatchObject([{ status: "completed" }]);
  }
});
