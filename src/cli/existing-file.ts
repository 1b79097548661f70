import { statSync } from "node:fs";
import { resolve } from "node:path";

/** The absolute path of a FILE operand. */
export function existingFile(file: string): string {
  if (!statSync(file, { throwIfNoEntry: false })?.isFile()) throw new Error(`There is no file ${file}.`);
  return resolve(file);
}
