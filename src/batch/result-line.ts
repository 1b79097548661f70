import { hash } from "node:crypto";
import { z } from "zod";
import { canonicalJson } from "../protocol/canonical-json.js";
import type { TokenUsage } from "../protocol/usage.js";
import { BatchError } from "./batch-error.js";
import { NumberTable } from "./number-table.js";

// A results file is a stored format: every later release must read these lines, and give equal inputs equal digests.

export const FORMAT = 1;

/** How every line begins, by which one that a crash cut short is recognised. */
const OPENING = `{"format":${FORMAT},"batch":"`;

/** `row` counts the rows of data from 1, and `line` is where the row starts in the rows file. */
export interface Position {
  row: number;
  line: number;
}

/** A row by its content, wherever it stands in the file. */
export interface RowKey {
  digest: string;
  /** 1 for the first row with this digest, 2 for the next. */
  copy: number;
}

/** `version` is the one that made the outcome, and `simulated` says that a simulator gave some of its answers. */
export type Outcome<Output = unknown> = {
  runId?: string;
  version?: string;
  simulated?: boolean;
  usage?: TokenUsage;
} & (
  | { status: "completed"; output: Output }
  | { status: "failed"; error: { code: string; message: string; stage?: string; column?: string } }
);

export type ResultLine = {
  format: number;
  batch: string;
  pipeline: string;
  row: number;
  line: number;
  /** On a completed line: how the latest attempt to replace it under a newer version failed. */
  failedRedo?: Outcome;
} & Partial<RowKey> &
  Outcome;

/** The part of a line that is read back. The rest is carried over as it is. */
const storedLine = z.object({
  format: z.int(),
  batch: z.string().regex(/^\w+$/),
  pipeline: z.string(),
  version: z.string().optional(),
  runId: z.string().optional(),
  simulated: z.boolean().optional(),
  usage: z.object({ input: z.number(), output: z.number(), simulated: z.boolean().optional() }).optional(),
  row: z.int(),
  digest: z.string().optional(),
  copy: z.int().optional(),
  status: z.enum(["completed", "failed"]),
});

export type StoredLine = z.infer<typeof storedLine>;

/** `undefined` for a line that a crash cut short. Throws for one that Restage did not write. */
export function parseResultLine(text: string, where: string): StoredLine | undefined {
  let json: unknown;
  try {
    json = JSON.parse(text);
  } catch {
    if (!/[\r\n]$/.test(text) && (text.startsWith(OPENING) || OPENING.startsWith(text))) return undefined;
  }
  const newer =
    typeof json === "object" && json !== null && "batch" in json && "format" in json && Number(json.format) > FORMAT;
  if (newer)
    throw new BatchError(
      `${where} was written by a newer Restage, and takes an upgrade to read.`,
      "choose-results-file",
    );
  const { data } = storedLine.safeParse(json);
  if (!data)
    throw new BatchError(`${where} is not a result of restage batch. The file is unchanged.`, "choose-results-file");
  return { ...data, simulated: data.simulated || data.usage?.simulated };
}

export function keyText({ digest, copy }: Partial<RowKey>): string {
  return `${digest}-${copy}`;
}

/** Gives the keys of a file's inputs, which it must be shown in order. */
export function rowKeys(): (input: unknown) => RowKey {
  const copies = new NumberTable();
  return (input) => {
    const digest = digestOf(input);
    const copy = (copies.get(digest) ?? 0) + 1;
    copies.set(digest, copy);
    return { digest, copy };
  };
}

/** 128 bits of the SHA-256 of the input's JSON, whatever the order of its keys. */
function digestOf(input: unknown): string {
  return hash("sha256", canonicalJson(input)).slice(0, 32);
}
