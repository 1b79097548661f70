// Every use of what the Temporal SDK does not promise to keep. An upgrade that breaks one fails a test in
// test/engine/sdk-internals.test.ts or test/ecosystem/other-sdk-version.test.ts.
import { createRequire } from "node:module";
import type { Client } from "@temporalio/client";
import type { Payload, SerializationContext } from "@temporalio/common";
import {
  decode,
  decodeFromPayloadsAtIndex,
  ExternalStorageRunner,
  hasReferenceMarker,
  isReferencePayload,
  newDriverOperationLimit,
} from "@temporalio/common/internal/internal-non-workflow";
// biome-ignore lint/style/noRestrictedImports: a type loads nothing
import type { Worker } from "@temporalio/worker";
import type { HistoryEvent } from "./history-pages.js";

/**
 * Turns a payload of raw history into its value, through the client's external storage, codecs and converter.
 * The SDK has no public way to do that.
 */
export async function decodePayload<T>(
  client: Client,
  payload: Payload | undefined,
  context: SerializationContext,
): Promise<T> {
  const converter = client.options.loadedDataConverter;
  const { payloadCodecs, externalStorage } = converter;
  let payloads = payload ? [payload] : [];
  if (payload && hasReferenceMarker(payload) && !isReferencePayload(payload)) {
    payloads = await decode(payloadCodecs, payloads, context);
  }
  if (payloads.some(isReferencePayload)) {
    if (!externalStorage) {
      throw new Error("This run keeps payloads in external storage. Give the client the workers' dataConverter.");
    }
    const options = { payloadCache: false, driverOperationLimit: newDriverOperationLimit(externalStorage) } as const;
    payloads = await new ExternalStorageRunner(externalStorage, options).retrieve(payloads);
  }
  return decodeFromPayloadsAtIndex<T>(converter, 0, payloads, context);
}

export interface LocalActivityResult {
  type: string;
  id: string;
  result?: Payload;
}

/** Reads the marker in which the SDK records a local activity that has completed. Any other event gives nothing. */
export function localActivityResult(event: HistoryEvent): LocalActivityResult | undefined {
  const marker = event.markerRecordedEventAttributes;
  if (marker?.markerName !== "core_local_activity" || marker.failure) return undefined;
  const about = JSON.parse(Buffer.from(marker.details?.data?.payloads?.[0]?.data ?? []).toString());
  return { type: about.activity_type, id: about.activity_id, result: marker.details?.result?.payloads?.[0] };
}

/**
 * The SDK interrupts workflow code after 5 s, taking it for a user's endless loop, and that can abort the process. No
 * user code runs in this workflow, so it would only ever strike a worker that was paused. To time each call into a
 * workflow Node also starts and ends a thread, which takes longer than the call. Only having no timeout avoids that.
 * The class is passed in, because clients import this file and must load nothing native.
 */
export function withoutWatchdog(SdkWorker: typeof Worker): Pick<typeof Worker, "create"> {
  return class extends SdkWorker {
    protected static override createWorkflowCreator(
      ...[bundle, options, logger]: Parameters<(typeof Worker)["createWorkflowCreator"]>
    ): ReturnType<(typeof Worker)["createWorkflowCreator"]> {
      const untimed = Object.assign({ ...options }, { isolateExecutionTimeoutMs: undefined });
      return SdkWorker.createWorkflowCreator(bundle, untimed, logger);
    }
  };
}

const RUNTIME_MODULE = /[\\/]@temporalio[\\/]worker[\\/]lib[\\/]runtime\.js$/;

/** The version of a loaded copy of the SDK, other than the one that `own` is the Runtime of, that was told to `install`. */
export function versionOfOtherRuntime(own: unknown): string | undefined {
  const require = createRequire(import.meta.url);
  const found = Object.entries(require.cache).find(([path, loaded]) => {
    const theirs = RUNTIME_MODULE.test(path) ? loaded?.exports.Runtime : undefined;
    return theirs !== own && theirs?.instantiator === "install";
  });
  // Clients import this file too, and a web app's bundler refuses a `require` of a path that is computed.
  return found?.[1]?.require("../package.json").version;
}
