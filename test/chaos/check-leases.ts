import type { RestageClient } from "restage/client";
import { collect, until } from "../support/watch.js";
import { broken, type Violation } from "./promises.js";

const OPEN_LEASES = `WorkflowType = "restage:lease" AND ExecutionStatus = "Running"`;

/** Once every run has ended, the live workers are idle and the dead ones' leases have been reaped. */
export async function checkLeases(client: RestageClient): Promise<Violation[]> {
  const open = () => collect(client.temporal.workflow.list({ query: OPEN_LEASES }));
  await until(async () => (await open()).length === 0, 20_000).catch(() => {});
  const listed = (await client.list({ limit: 200 })).filter(({ pipeline }) => pipeline.startsWith("restage:"));
  return [
    ...(await open()).flatMap(({ workflowId }) => broken("leases", workflowId, ["it is still open"])),
    ...listed.flatMap(({ id }) => broken("leases", id, ["it is listed as a run"])),
  ];
}
