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

/**
 * Turns a payload of raw history into its value, through the client's external storage, codecs and converter.
 * The SDK has no public way to do that, and this is the only place that uses its internal one.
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
