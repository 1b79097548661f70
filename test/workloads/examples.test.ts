import { expect } from "vitest";
import { agent } from "../../examples/agent.js";
import { extract } from "../../examples/extract.js";
import { test } from "../support/rig.js";

test("the extraction and the agent run on the simulator's own answers", async ({ rig }) => {
  await rig.serve([extract, agent]);
  const { output } = await (await rig.client.start(extract, { text: "Invoice 17" })).result();
  expect(output.invoice.lines.length).toBeGreaterThan(0);
  expect(output.total).toBeGreaterThanOrEqual(0);

  const reply = await (await rig.client.start(agent, { request: "Where is A-101?" })).result();
  expect(reply.output).toBe(rig.sim.ledger.at(-1).text);
  expect(rig.sim.ledger.at(-1).request.toolResults).toMatchObject([{ name: "find_order" }]);
});
