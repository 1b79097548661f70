import { ApiError } from "./api-error.js";
import { newId } from "./script.js";

export interface SimulatedFile {
  id: string;
  /** The key that owns it. To any other it does not exist. */
  apiKey: string;
  filename: string;
  purpose: string;
  content: Buffer;
  /** In epoch seconds. */
  createdAt: number;
  expiresAt: number;
}

const THIRTY_DAYS_S = 30 * 24 * 3600;

export const nowInSeconds = (): number => Math.floor(Date.now() / 1000);

/** Uploads, and the files in which batches answer. */
export class FileStore {
  readonly files = new Map<string, SimulatedFile>();

  add(given: Omit<SimulatedFile, "id" | "createdAt" | "expiresAt">, lifeSeconds = THIRTY_DAYS_S): SimulatedFile {
    const createdAt = nowInSeconds();
    const file = { ...given, id: newId("file-"), createdAt, expiresAt: createdAt + lifeSeconds };
    this.files.set(file.id, file);
    return file;
  }

  find(apiKey: string, id = ""): SimulatedFile | undefined {
    const file = this.files.get(id);
    return file?.apiKey === apiKey && nowInSeconds() < file.expiresAt ? file : undefined;
  }

  get(apiKey: string, id = ""): SimulatedFile {
    const file = this.find(apiKey, id);
    if (!file) throw new ApiError({ status: 404, message: `There is no file ${id}.`, param: "id" });
    return file;
  }
}
