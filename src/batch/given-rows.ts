import { createWriteStream } from "node:fs";
import { rm } from "node:fs/promises";
import { pipeline } from "node:stream/promises";
import { messageOf } from "../protocol/text.js";
import { readLines } from "./lines.js";
import type { RowContent, Rows } from "./row.js";

/**
 * Copies a caller's inputs to a file, which lasts until it is disposed of. A batch reads its rows several times, and
 * an iterator can be read only once and may not fit in memory.
 */
export async function saveGivenRows(
  inputs: Iterable<unknown> | AsyncIterable<unknown>,
  path: string,
  signal?: AbortSignal,
): Promise<Rows & AsyncDisposable> {
  const remove = (): Promise<void> => rm(path, { force: true });
  async function* lines(): AsyncGenerator<string> {
    for await (const input of inputs) yield `${serialise(input)}\n`;
  }
  try {
    await pipeline(lines, createWriteStream(path, { mode: 0o600 }), { signal });
  } catch (error) {
    await remove();
    throw signal?.aborted ? signal.reason : error;
  }
  return {
    notices: [],
    async *read() {
      for await (const { number, text } of readLines({ path })) {
        const content: RowContent = JSON.parse(text);
        yield { row: number, line: number, ...content };
      }
    },
    checkUnchanged() {},
    [Symbol.asyncDispose]: remove,
  };
}

function serialise(input: unknown): string {
  let problem = `the row is ${input === undefined ? "undefined" : `a ${typeof input}`}, which JSON cannot hold.`;
  try {
    const json: string | undefined = JSON.stringify(input, refuseLosses);
    if (json !== undefined) return `{"input":${json}}`;
  } catch (error) {
    problem = `the row cannot be written as JSON: ${messageOf(error)}`;
  }
  return JSON.stringify({ problem });
}

/** JSON would turn these into `null` or `{}`, and the row would be paid for without them. */
function refuseLosses(key: string, value: unknown): unknown {
  const isLost = value instanceof Map || value instanceof Set || (typeof value === "number" && !Number.isFinite(value));
  if (isLost) throw new TypeError(`${key ? `"${key}"` : "it"} is ${String(value)}.`);
  return value;
}
