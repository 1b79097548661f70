import { createHash, randomUUID } from "node:crypto";
import { mkdir, readFile, rename, writeFile } from "node:fs/promises";
import { join, resolve } from "node:path";
import { ExternalStorage, type Payload, type StorageDriver, StorageDriverClaim } from "@temporalio/common";
import proto from "@temporalio/proto";
import pRetry from "p-retry";

const { Payload: ProtoPayload } = proto.temporal.api.common.v1;

/** Smaller than the SDK's default, so that a map's many middling values stay out of history too. */
const THRESHOLD_BYTES = 64_000;

function sha256(bytes: Uint8Array): string {
  return createHash("sha256").update(bytes).digest("hex");
}

/**
 * Keeps each payload in a file named for its hash. The claim also says where it was written, so a client on
 * the same machine reads it with no settings.
 */
export class FolderDriver implements StorageDriver {
  readonly name = "restage-folder";
  readonly type = "restage.folder";

  /** Without `dir` it only reads. */
  constructor(public dir?: string) {}

  store({ limiter }: Parameters<StorageDriver["store"]>[0], payloads: Payload[]): Promise<StorageDriverClaim[]> {
    return Promise.all(payloads.map((payload) => limiter.permit(payload, () => this.write(payload))));
  }

  retrieve({ limiter }: Parameters<StorageDriver["retrieve"]>[0], claims: StorageDriverClaim[]): Promise<Payload[]> {
    return Promise.all(claims.map((claim) => limiter.permit(claim, () => this.read(claim))));
  }

  toStorage(): ExternalStorage {
    const driverSelector = (): StorageDriver | null => (this.dir === undefined ? null : this);
    return new ExternalStorage({ drivers: [this], driverSelector, payloadSizeThreshold: THRESHOLD_BYTES });
  }

  private async write(payload: Payload): Promise<StorageDriverClaim> {
    const dir = resolve(this.dir ?? "");
    const bytes = ProtoPayload.encode(payload).finish();
    const hash = sha256(bytes);
    const save = async (): Promise<void> => {
      // Written aside and renamed, so that no reader, and no crash, meets half a file.
      const draft = join(dir, `${randomUUID()}.part`);
      await mkdir(dir, { recursive: true, mode: 0o700 });
      await writeFile(draft, bytes, { flush: true, mode: 0o600 });
      await rename(draft, join(dir, hash));
    };
    // What is being stored may have been paid for, so a network folder's hiccup is waited out.
    await pRetry(save, { retries: 3, minTimeout: 250 }).catch((cause: unknown) => {
      throw new Error(`The payload folder ${dir} cannot be written.`, { cause });
    });
    return new StorageDriverClaim({ format: "1", dir, sha256: hash });
  }

  private async read({ claimData: { dir = "", sha256: hash = "" } }: StorageDriverClaim): Promise<Payload> {
    // A claim comes from history, which any client can write: it can name only a file whose content it knows.
    if (!/^[0-9a-f]{64}$/.test(hash)) throw new Error("A payload reference does not hold a SHA-256 hash.");
    const file = join(this.dir ?? dir, hash);
    const bytes = await readFile(file).catch((cause: unknown) => {
      throw new Error(`The payload ${file} cannot be read. Set RESTAGE_PAYLOAD_DIR to the workers' folder.`, { cause });
    });
    if (sha256(bytes) !== hash) throw new Error(`The payload ${file} has been damaged.`);
    return ProtoPayload.decode(bytes);
  }
}

/** External storage in a folder that every worker and client can reach, for `dataConverter.externalStorage`. */
export function folderStorage(dir: string): ExternalStorage {
  return new FolderDriver(dir).toStorage();
}
