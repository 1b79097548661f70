import { createWriteStream } from "node:fs";
import { rename, rm, stat } from "node:fs/promises";
import { pipeline } from "node:stream/promises";

/** Replaces a file with these lines, wholly or not at all, with the permissions of `like`. Returns how many there were. */
export async function replaceFile(
  path: string,
  lines: Iterable<string> | AsyncIterable<string>,
  like: string,
): Promise<number> {
  const temporary = `${path}.${process.pid}.tmp`;
  const { mode } = await stat(like);
  let count = 0;
  async function* ended(): AsyncGenerator<string> {
    for await (const line of lines) {
      count++;
      yield `${line}\n`;
    }
  }
  try {
    await pipeline(ended, createWriteStream(temporary, { mode, flush: true }));
    await rename(temporary, path);
  } finally {
    await rm(temporary, { force: true });
  }
  return count;
}
