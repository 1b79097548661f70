import { setTimeout as sleep } from "node:timers/promises";
import { Client, Connection } from "@temporalio/client";
import { WorkflowStreamClient } from "@temporalio/workflow-streams/client";
import { START } from "../../contenders/temporal-settings.mjs";

const client = new Client({ connection: await Connection.connect({ address: process.env.TEMPORAL_ADDRESS }) });

/** Polls with no cool-down, and after a refused or broken poll carries on from where it was. */
async function* partsOf(handle) {
  let next = 0;
  do {
    try {
      const stream = WorkflowStreamClient.create(client, handle.workflowId);
      for await (const { data, offset } of stream.subscribe("text", next, { pollCooldown: 0, resultType: true })) {
        next = offset + 1;
        yield JSON.parse(Buffer.from(data).toString());
      }
    } catch {
      await sleep(100);
    }
  } while ((await handle.describe()).status.name === "RUNNING");
}

export async function start(workflow, workflowId, prompt, { batchMs, watchers }) {
  const handle = await client.workflow.start(workflow, { ...START, workflowId, args: [prompt, { batchMs, watchers }] });
  return {
    async result() {
      const { text, heldMs } = await handle.result();
      this.heldMs = heldMs;
      return text;
    },
    async *text() {
      for await (const part of partsOf(handle)) {
        if (part.type === "text-delta") yield part.delta;
        if (part.type === "finish") return handle.signal("finished");
      }
    },
  };
}
