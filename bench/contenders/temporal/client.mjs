import { Client, Connection } from "@temporalio/client";
import { START } from "../temporal-settings.mjs";

const client = new Client({ connection: await Connection.connect({ address: process.env.TEMPORAL_ADDRESS }) });

export function start(workflow, workflowId, prompt) {
  return client.workflow.start(workflow, { ...START, workflowId, args: [prompt] });
}
