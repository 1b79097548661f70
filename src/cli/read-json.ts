import { readFile } from "node:fs/promises";
import { buffer } from "node:stream/consumers";
import { messageOf } from "../protocol/text.js";
import { decodeText } from "./decode-text.js";

/** The value of an option that takes JSON, `@file` or `-` for stdin. */
export async function readJson(option: string, argument: string): Promise<unknown> {
  const file = argument.startsWith("@") ? argument.slice(1) : undefined;
  try {
    if (file === undefined && argument !== "-") return JSON.parse(argument, refuseRounding);
    const bytes = await (file === undefined ? buffer(process.stdin) : readFile(file));
    return JSON.parse(decodeText(bytes), refuseRounding);
  } catch (cause) {
    const reason = messageOf(cause);
    const source = file ?? (argument === "-" ? "stdin" : option);
    throw new Error(
      `Cannot read ${source} as JSON: ${reason}. ${option} takes JSON, @ and the name of a file, or - for stdin, in UTF-8 or UTF-16.`,
    );
  }
}

/** A long id written as a number would reach the run with other digits. */
function refuseRounding(key: string, value: unknown): unknown {
  if (typeof value === "number" && Math.abs(value) > Number.MAX_SAFE_INTEGER && !String(value).includes("e")) {
    throw new Error(`the number at "${key}" is too large to be read exactly; write it as a string`);
  }
  return value;
}
