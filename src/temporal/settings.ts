import type { DataConverter } from "@temporalio/common";
import { loadClientConnectConfig } from "@temporalio/envconfig";
import { MAX_PAYLOAD_BYTES, MAX_STORED_BYTES } from "../protocol/limits.js";
import { DEFAULT_TASK_QUEUE } from "../protocol/wire.js";
import { FolderDriver } from "./folder-storage.js";

// What clients and workers take from the environment, in the same way.

type ConnectConfig = ReturnType<typeof loadClientConnectConfig>;

function loadConfig(profile: string | undefined): ConnectConfig {
  try {
    return loadClientConnectConfig({ profile });
  } catch (error) {
    // The library trips over a file that has no profile at all, which the Temporal CLI accepts.
    if (!(error instanceof TypeError) || (profile ?? process.env.TEMPORAL_PROFILE)) throw error;
    return loadClientConnectConfig({ disableFile: true });
  }
}

/** Temporal's standard variables and profile file: address, namespace, API key and TLS. */
export function temporalSettings(given: { address?: string; profile?: string } = {}): {
  connection: ConnectConfig["connectionOptions"] & { address: string };
  namespace: string;
} {
  const { connectionOptions, namespace = "default" } = loadConfig(given.profile);
  const address = given.address ?? connectionOptions.address ?? "127.0.0.1:7233";
  return { connection: { ...connectionOptions, address }, namespace };
}

export function unreachable(address: string, cause: unknown): Error {
  const advice =
    "Start one with `restage dev FILE`, or set TEMPORAL_ADDRESS (and TEMPORAL_API_KEY for Temporal Cloud).";
  return new Error(`No Temporal server could be reached at ${address}. ${advice}`, { cause });
}

export function taskQueueOf(given: string | undefined): string {
  return given ?? (process.env.RESTAGE_TASK_QUEUE || DEFAULT_TASK_QUEUE);
}

/** Adds the folder driver, unless the converter has storage of its own. */
export function withStorage(converter: DataConverter = {}): DataConverter {
  const folder = new FolderDriver(process.env.RESTAGE_PAYLOAD_DIR || undefined);
  return { ...converter, externalStorage: converter.externalStorage ?? folder.toStorage() };
}

export function folderOf({ externalStorage }: DataConverter): FolderDriver | undefined {
  return externalStorage?.drivers.find((driver) => driver instanceof FolderDriver);
}

/** The largest value that a converter can carry. */
export function payloadLimitOf(converter: DataConverter): number {
  const folder = folderOf(converter);
  const stores = folder ? folder.dir !== undefined : converter.externalStorage !== undefined;
  return stores ? MAX_STORED_BYTES : MAX_PAYLOAD_BYTES;
}
