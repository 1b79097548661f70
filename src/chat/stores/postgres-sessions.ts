import type { SessionStore, Turn } from "../../protocol/session/turn.js";
import type { Tags } from "../../protocol/tags.js";
import { checkOptions } from "../options.js";
import { ONE_AT_A_TIME, type PgPool, quoted, TABLE_OPTIONS } from "./postgres.js";

export interface PostgresSessionsOptions {
  pool: PgPool;
  /** One name, taken as written and looked up on the search path. Default `restage_turns`. */
  table?: string;
}

export interface PostgresSessions extends SessionStore {
  /** Creates the table, unless it exists. The store does so itself when it finds none, if its role may. */
  createTable(): Promise<void>;
}

const UNDEFINED_TABLE = "42P01";

/** Keeps sessions in PostgreSQL, with one row for each turn. Closing the pool is up to its owner. */
export function postgresSessions(options: PostgresSessionsOptions): PostgresSessions {
  checkOptions("postgresSessions", TABLE_OPTIONS, options);
  const { pool, table: name = "restage_turns" } = options;
  const table = quoted(name);

  async function createTable(): Promise<void> {
    // The type jsonb would refuse text that holds the character U+0000.
    await pool.query(`${ONE_AT_A_TIME}
      CREATE TABLE IF NOT EXISTS ${table} (
        session text, number integer, message_id text NOT NULL, tags json NOT NULL, turn json NOT NULL,
        PRIMARY KEY (session, number), UNIQUE (session, message_id)
      )`);
  }

  async function query(text: string, values: unknown[]): Promise<{ turn: Turn; tags: Tags }[]> {
    const { rows } = await pool.query(text, values).catch(async (error: unknown) => {
      if (Object(error).code !== UNDEFINED_TABLE) throw error;
      await createTable();
      return pool.query(text, values);
    });
    // Only `save` writes these rows.
    return rows as { turn: Turn; tags: Tags }[];
  }

  return {
    createTable,

    async save(session, turns, tags) {
      await query(
        `INSERT INTO ${table} (session, tags, number, message_id, turn)
         SELECT $1, $2::json, * FROM unnest($3::integer[], $4::text[], $5::json[])
         ON CONFLICT (session, number) DO UPDATE SET turn = excluded.turn`,
        [
          session,
          JSON.stringify(tags),
          turns.map(({ number }) => number),
          turns.map(({ id }) => id),
          turns.map((turn) => JSON.stringify(turn)),
        ],
      );
    },

    async read(session) {
      const rows = await query(`SELECT turn, tags FROM ${table} WHERE session = $1 ORDER BY number`, [session]);
      return rows[0] && { tags: rows[0].tags, turns: rows.map(({ turn }) => turn) };
    },

    async find(session, messageId) {
      const rows = await query(`SELECT turn FROM ${table} WHERE session = $1 AND message_id = $2`, [
        session,
        messageId,
      ]);
      return rows[0]?.turn;
    },

    async delete(session) {
      await query(`DELETE FROM ${table} WHERE session = $1`, [session]);
    },
  };
}
