import { statSync } from "node:fs";
import type { JsonSchema } from "../models/strict-schema/shape.js";
import { openCsv } from "./csv-rows.js";
import { jsonLines, jsonReader } from "./json-rows.js";
import type { Rows, RowsOptions } from "./row.js";

/** Throws when no row of the file could be read, as for a CSV file that lacks a required column. */
export async function openRows(path: string, inputSchema: JsonSchema, options: RowsOptions = {}): Promise<Rows> {
  const file = { path, encoding: options.encoding };
  const checkUnchanged = watchForChange(path);
  if (/\.(jsonl|ndjson)$/i.test(path)) return { notices: [], read: () => jsonLines(file), checkUnchanged };
  if (/\.json$/i.test(path)) return { notices: [], read: await jsonReader(file, inputSchema), checkUnchanged };
  if (/\.(csv|tsv|txt)$/i.test(path)) return { ...(await openCsv(file, inputSchema, options)), checkUnchanged };
  throw new Error(`${path}: the rows must be in a .csv, .tsv, .jsonl or .json file.`);
}

/** The file is read several times and as the batch goes, so an edit would put results beside the wrong rows. */
function watchForChange(path: string): () => void {
  const before = statSync(path);
  return () => {
    const now = statSync(path);
    if (now.mtimeMs !== before.mtimeMs || now.size !== before.size)
      throw new Error(`${path} changed while it was being read.`);
  };
}
