import { z } from "zod";
import { checkOptions, functionOption } from "../options.js";
import { ONE_AT_A_TIME, type PgPool, quoted, TABLE_OPTIONS } from "./postgres.js";
import { type Embedder, embedQuery, type VectorStore, withEmbeddings } from "./retriever.js";

export interface PgvectorOptions {
  pool: PgPool;
  embedder: Embedder;
  /** One name, taken as written and looked up on the search path. Default `restage_chunks`. */
  table?: string;
}

export interface PgvectorStore extends VectorStore {
  /** Creates the extension and the table, unless they exist. */
  createTable(options: { dimensions: number }): Promise<void>;
}

const ROWS_PER_STATEMENT = 500;
const matchRow = z.object({ content: z.string(), source: z.string().nullable(), similarity: z.number() });

/** A store in PostgreSQL with the pgvector extension. Closing the pool is up to its owner. */
export function pgvectorStore(options: PgvectorOptions): PgvectorStore {
  checkOptions(
    "pgvectorStore",
    {
      ...TABLE_OPTIONS,
      embedder: z.object({ embed: functionOption }),
    },
    options,
  );
  const { pool, embedder, table: name = "restage_chunks" } = options;
  const table = quoted(name);

  return {
    async createTable({ dimensions }) {
      checkOptions("createTable", { dimensions: z.int().positive() }, { dimensions });
      await pool.query(`${ONE_AT_A_TIME}
        CREATE EXTENSION IF NOT EXISTS vector;
        CREATE TABLE IF NOT EXISTS ${table} (
          id text PRIMARY KEY, content text NOT NULL, source text, embedding vector(${dimensions}) NOT NULL
        )`);
    },

    async upsert(documents) {
      // One statement cannot update a row twice.
      const latest = [...new Map(documents.map((document) => [document.id, document])).values()];
      for (let start = 0; start < latest.length; start += ROWS_PER_STATEMENT) {
        const rows = await withEmbeddings(embedder, latest.slice(start, start + ROWS_PER_STATEMENT));
        await pool.query(
          `INSERT INTO ${table} (id, content, source, embedding)
           SELECT * FROM json_to_recordset($1) AS given (id text, content text, source text, embedding vector)
           ON CONFLICT (id) DO UPDATE
           SET content = excluded.content, source = excluded.source, embedding = excluded.embedding`,
          [JSON.stringify(rows)],
        );
      }
    },

    async remove(ids) {
      await pool.query(`DELETE FROM ${table} WHERE id = ANY($1)`, [ids]);
    },

    async search(query, { topK, signal }) {
      const { rows } = await pool.query(
        `SELECT content, source, 1 - (embedding <=> $1) AS similarity FROM ${table} ORDER BY embedding <=> $1 LIMIT $2`,
        [JSON.stringify(await embedQuery(embedder, query, signal)), topK],
      );
      return rows.map((row) => matchRow.parse(row)).map((row) => ({ ...row, source: row.source ?? undefined }));
    },
  };
}
