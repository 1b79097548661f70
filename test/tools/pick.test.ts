import { expect } from "vitest";
import { test } from "../support/rig.js";
import { latch, numbered, watch } from "../support/watch.js";
import { agent, call, calls, define, offered, told } from "./calls.js";

const FILE = new URL("./fixtures/picked.mjs", import.meta.url);

test("a tool that was not picked is neither offered nor run, nor named to the model", async ({ rig }) => {
  const ran: string[] = [];
  const [read, refund] = ["read", "refund"].map((name) => define(name, () => ran.push(name)));
  const search = { type: "web_search" };
  const plans = { free: [read], pro: [search, refund, read], none: [], wrong: [define("read")] };
  await rig.serve([agent({ among: [read, refund, search], pick: async (_, { tags }) => plans[tags.plan] })]);
  const finish = async (plan) => (await rig.client.start("agent", "Help.", { tags: { plan } })).result();

  rig.sim.next(calls(call("refund"), call("read")), "Done.");
  await finish("free");
  expect([offered(rig, 0), offered(rig, 1), ran]).toEqual([["read"], ["read"], ["read"]]);
  expect(told(rig)[0]).toBe(`There is no tool named "refund". The tools are: read.`);

  rig.sim.next(calls(call("refund")), "Done.");
  await finish("pro");
  expect(offered(rig, -1)).toEqual(["read", "refund", "web_search"]);

  rig.sim.next("Done.");
  await finish("none");
  expect([offered(rig, -1), ran]).toEqual([[], ["read", "refund"]]);

  await expect(finish("wrong")).rejects.toThrow(/"tools.pick" must return a list of tools that are in "tools.among"/);
});

test("a loop keeps its choice through a crash in its first round, and a deploy that would choose otherwise", async ({
  rig,
}) => {
  const held = latch();
  rig.sim.next({ chunks: numbered(4), hold: { afterChunks: 2, until: held }, ...calls(call("read"), call("write")) });
  rig.sim.next("Done.");
  const first = await rig.spawn(FILE, { PICKED: "read" });
  const run = await rig.client.start("picked", null, { live: true });
  await watch(run.events()).sees("stage:llm-text-delta");
  await first.kill();
  held.release();
  await rig.spawn(FILE, { PICKED: "write" });

  expect((await run.result()).output).toBe("Done.");
  expect(rig.effects()).toEqual(["picked", "read"]);
  expect(rig.sim.ledger.map((_, index) => offered(rig, index))).toEqual([["read"], ["read"]]);
});

test("a mistake in the choice is refused where the stage is defined", () => {
  const hosted = (authorization) => ({ type: "mcp", server_label: "crm", authorization });
  expect(() => agent({ among: [] })).toThrow(/"tools.pick" must be a function/);
  expect(() => agent({ among: [1], pick: () => [] })).toThrow(/"tools.among\[0\]" must be made by tool/);
  expect(() => agent({ among: [hosted("a"), hosted("b")], pick: () => [] })).toThrow(/nothing but credentials/);
  expect(() => define("look", undefined, { shown: "yes" })).toThrow(/"shown" must be true or false/);
});
