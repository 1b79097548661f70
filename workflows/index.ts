import { workflowInfo } from "@temporalio/workflow";
import { SESSION } from "../src/protocol/session/wire.js";
import { type RunOptions, WORKFLOW } from "../src/protocol/wire.js";
import { runLease } from "./engine/lease.js";
import { describePipeline } from "./engine/planning.js";
import { runPipeline } from "./engine/run-pipeline.js";
import { runSession } from "./session/run-session.js";
import { type GroupArgs, runGroup } from "./stages/map-groups.js";

/** The one workflow. Temporal hands it every workflow type, and a type that is not Restage's own is a pipeline's id. */
export default function restage(input: unknown, options?: RunOptions | null, event?: unknown): Promise<unknown> {
  const { workflowType } = workflowInfo();
  // The casts hold because only Restage starts these types.
  if (workflowType === WORKFLOW.group) return runGroup(input as GroupArgs);
  if (workflowType === WORKFLOW.lease) return runLease(input);
  if (workflowType === SESSION.workflow) return runSession(Object(input));
  if (workflowType === WORKFLOW.rerun) return Promise.resolve();
  if (workflowType === WORKFLOW.describe) return describePipeline(input as string, options ?? {}, event);
  return runPipeline(input, options ?? {});
}

// The SDK looks a workflow type up on this module before it turns to the default, and would find these on its prototype.
export {
  restage as __defineGetter__,
  restage as __defineSetter__,
  restage as __lookupGetter__,
  restage as __lookupSetter__,
  restage as constructor,
  restage as hasOwnProperty,
  restage as isPrototypeOf,
  restage as propertyIsEnumerable,
  restage as toLocaleString,
  restage as toString,
  restage as valueOf,
};
