// What the stores in PostgreSQL share.
import { z } from "zod";
import { functionOption } from "../options.js";

/** The part of a `Pool` from the `pg` package that the stores use. */
export interface PgPool {
  query(text: string, values?: unknown[]): Promise<{ rows: unknown[] }>;
}

export const TABLE_OPTIONS = {
  pool: z.object({ query: functionOption }),
  // PostgreSQL would cut a longer name short, and two stores could then share a table.
  table: z
    .string()
    .refine((name) => name && Buffer.byteLength(name) <= 63, "expected 1 to 63 bytes")
    .optional(),
};

/** The statements of one query share a transaction, and this keeps workers that start together from colliding. */
export const ONE_AT_A_TIME = "SELECT pg_advisory_xact_lock(hashtext('restage:createTable'));";

export function quoted(name: string): string {
  return `"${name.replaceAll('"', '""')}"`;
}
