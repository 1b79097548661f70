import { expect } from "vitest";
import { test } from "../support/rig.js";
import { latch, numbered, ofKind, until, watch } from "../support/watch.js";
import { call, calls, offered, told } from "./calls.js";

const FILE = new URL("./fixtures/crash.mjs", import.meta.url);

test("after a kill a sub-agent's response is resumed, and an MCP call that was under way is not made again", async ({
  rig,
}) => {
  const held = latch();
  rig.sim.next(
    calls(call("research", { topic: "owls" }), call("slow")),
    { chunks: numbered(4), hold: { afterChunks: 2, until: held } },
    "Done.",
  );
  const first = await rig.spawn(FILE);
  const run = await rig.client.start("agent", null, { live: true });
  const { events, sees, done } = watch(run.events());
  await sees("stage:llm-text-delta");
  await until(() => rig.effects().includes("call slow"));
  await first.kill();
  held.release();
  rig.open("added");
  await rig.spawn(FILE);

  expect((await run.result()).output).toBe("Done.");
  expect(rig.sim.ledger).toHaveLength(3);
  expect(told(rig)).toEqual([
    numbered(4).join(""),
    "The tool failed: its worker was lost while it ran. It may have taken effect.",
  ]);
  expect(rig.effects().filter((line) => line.startsWith("call"))).toEqual(["call slow"]);
  expect(offered(rig, -1)).toEqual(["research", "files_read", "slow"]);
  await done;
  expect(ofKind(events, "stage:llm-resumed")).toMatchObject([{ stageId: "act[research.1.1]/draft" }]);
  expect(ofKind(events, "stage:warning")).toMatchObject([{ code: "outcome_unknown" }]);
});

test("a resumed response's calls are read by the list that was recorded", async ({ rig }) => {
  const held = latch();
  const read = call("files_read", { path: "a", lines: null });
  rig.sim.next({ chunks: numbered(4), hold: { afterChunks: 2, until: held }, ...calls(read) }, "Done.");
  const first = await rig.spawn(FILE);
  const run = await rig.client.start("agent", null, { live: true });
  await watch(run.events()).sees("stage:llm-text-delta");
  await first.kill();
  held.release();
  rig.open("added");
  await rig.spawn(FILE);

  await run.result();
  expect([rig.sim.ledger.length, told(rig)]).toEqual([2, [`{"path":"a"}`]]);
  expect(offered(rig, -1)).not.toContain("added");
});
