import type { Context } from "@temporalio/activity";
import type { Client } from "@temporalio/client";
import type { Payload } from "@temporalio/common";
import type { IntentFact } from "../../src/protocol/facts.js";
import type { ModelRef } from "../../src/protocol/identity.js";

/** What one execution leaves for the next without writing to history. */
export interface HeartbeatDetails {
  /** The last Temporal attempt that ended knowingly, and the crashes before it that no failure has accounted for. */
  ended?: number;
  crashes?: number;
  /** Why the step was last put back on the queue, how often in a row, and from when to when. */
  requeued?: { code: string; count: number; since: number; lastAt: number };
  /** How long a model round has waited in line, since when it has been waiting again, and how often it was refused. */
  line?: { waitedMs?: number; since?: number; refusals?: number };
  /** A request that may have been sent, and that the run may not have been told of. */
  intent?: IntentFact;
  /** The saved response that was being read. The next execution attaches to it before it asks the run anything. */
  response?: { responseId: string; model: ModelRef };
}

const current = new WeakMap<Context, HeartbeatDetails>();

/** The details that this execution was handed, with the changes that it has made since. */
export function heartbeatDetailsOf(context: Context): HeartbeatDetails {
  return current.get(context) ?? context.info.heartbeatDetails ?? {};
}

/** Changes what the execution's next heartbeat says. It sends none. */
export function updateHeartbeatDetails(context: Context, changes: HeartbeatDetails): HeartbeatDetails {
  current.set(context, { ...heartbeatDetailsOf(context), ...changes });
  return heartbeatDetailsOf(context);
}

/** Details as the SDK would send them for this activity, through the user's codecs. They are never offloaded. */
export async function encodeDetails(
  client: Client,
  { workflowId, activityId }: { workflowId: string; activityId: string },
  details: unknown,
): Promise<{ payloads: Payload[] }> {
  const { namespace, loadedDataConverter } = client.options;
  const context = { type: "activity", namespace, workflowId, activityId, isLocal: false } as const;
  let payloads = [loadedDataConverter.payloadConverter.toPayload(details, context)];
  for (const codec of loadedDataConverter.payloadCodecs) payloads = await codec.encode(payloads, context);
  return { payloads };
}
