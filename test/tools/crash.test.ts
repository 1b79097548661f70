import { expect } from "vitest";
import { test } from "../support/rig.js";
import { latch, numbered, ofKind, until, watch } from "../support/watch.js";
import { call, calls, offered } from "./calls.js";

const FILE = new URL("./fixtures/crash.mjs", import.meta.url);

test("a kill pays for no response twice, repeats no MCP call, and leaves each loop the list that it had", async ({
  rig,
}) => {
  const held = latch();
  const slowly = { chunks: numbered(4), hold: { afterChunks: 2, until: held } };
  // Only the recorded schema says that this null stands for a parameter that is left out.
  const read = call("files_read", { path: "a", lines: null });
  rig.sim.next({ ...slowly, ...calls(read) }, calls(call("research", { topic: "owls" }), call("slow")), slowly);
  rig.sim.reply(({ toolResults }) => JSON.stringify(toolResults.map(({ output }) => output)));
  const first = await rig.spawn(FILE);
  const inFirstRound = await rig.client.start("agent", null, { live: true });
  await watch(inFirstRound.events()).sees("stage:llm-text-delta");
  const inCalls = await rig.client.start("agent", null, { live: true });
  const { sees, done } = watch(inCalls.events());
  await sees("stage:llm-text-delta");
  await until(() => rig.effects().includes("call slow"));
  await first.kill();
  held.release();
  rig.open("added");
  await rig.spawn(FILE);

  const told = async (run) => JSON.parse((await run.result()).output);
  expect(await told(inFirstRound)).toEqual([`{"path":"a"}`]);
  expect(await told(inCalls)).toEqual([
    numbered(4).join(""),
    "The tool failed: its worker was lost while it ran. It may have taken effect.",
  ]);
  expect(rig.sim.ledger).toHaveLength(5);
  expect(rig.effects().filter((line) => line.startsWith("call"))).toEqual(["call slow", "call files.read"]);
  for (const index of [3, 4]) expect(offered(rig, index)).toEqual(["research", "files_read", "slow"]);
  const events = await done;
  expect(ofKind(events, "stage:llm-resumed")).toMatchObject([{ stageId: "act[research.1.1]/draft" }]);
  expect(ofKind(events, "stage:warning")).toContainEqual(expect.objectContaining({ code: "outcome_unknown" }));
});
