import { EventEmitter, once } from "node:events";
import { untilAborted } from "../../src/abort.js";
import type { McpTools } from "../../src/pipeline/mcp-tools.js";
import { canonicalJson } from "../../src/protocol/canonical-json.js";
import type { Tags } from "../../src/protocol/tags.js";
import { connect, disconnect, type McpClient } from "./connect.js";

const IDLE_MS = 300_000;

interface Connection {
  server: McpTools;
  /** The tags that it serves. Absent once it takes no new user. */
  key?: string;
  client: Promise<McpClient>;
  users: number;
  idleTimer?: NodeJS.Timeout;
  closing?: Promise<void>;
}

/** One user's hold on a connection. */
export interface HeldConnection extends Disposable {
  client: McpClient;
  /** Says that the connection is not to be trusted. It is closed once its users have left. */
  discard(): void;
}

/** A worker's connections to MCP servers. Each serves one `mcpTools` and one set of tags, and no other. */
export class McpConnections {
  /** All that have not finished closing, with the one that was last left at the end. */
  private readonly open = new Set<Connection>();
  private readonly changes = new EventEmitter().setMaxListeners(0);
  private readonly stopped = new AbortController();

  /** Waits while the server has all the connections that it may, and each is in use. */
  async hold(server: McpTools, tags: Tags, signal: AbortSignal): Promise<HeldConnection> {
    const key = canonicalJson(tags);
    for (;;) {
      signal.throwIfAborted();
      this.stopped.signal.throwIfAborted();
      const all = [...this.open].filter((each) => each.server === server);
      const known = all.find((each) => each.key === key);
      if (!known && all.length >= server.maxConnections) {
        const idle = all.find(({ users, closing }) => users === 0 && !closing);
        if (idle) this.discard(idle);
        await once(this.changes, "change", { signal });
        continue;
      }
      const held = await this.enter(known ?? this.add(server, tags, key), signal);
      if (!known || held.client.transport) return held;
      // Its server has died since it was last used.
      held.discard();
      held[Symbol.dispose]();
    }
  }

  async close(): Promise<void> {
    this.stopped.abort(new Error("The worker has stopped."));
    await Promise.all([...this.open].map((connection) => this.shut(connection)));
  }

  private add(server: McpTools, tags: Tags, key: string): Connection {
    const connection: Connection = { server, key, client: connect(server, tags, this.stopped.signal), users: 0 };
    connection.client.catch(() => this.discard(connection));
    this.open.add(connection);
    return connection;
  }

  private async enter(connection: Connection, signal: AbortSignal): Promise<HeldConnection> {
    clearTimeout(connection.idleTimer);
    connection.users++;
    try {
      const client = await untilAborted(signal, connection.client);
      return { client, discard: () => this.discard(connection), [Symbol.dispose]: () => this.leave(connection) };
    } catch (error) {
      this.leave(connection);
      throw error;
    }
  }

  private leave(connection: Connection): void {
    if (--connection.users > 0) return;
    if (connection.key === undefined) return void this.shut(connection);
    this.open.delete(connection);
    this.open.add(connection);
    connection.idleTimer = setTimeout(() => this.discard(connection), IDLE_MS).unref();
    this.changes.emit("change");
  }

  private discard(connection: Connection): void {
    connection.key = undefined;
    if (connection.users === 0) void this.shut(connection);
  }

  private shut(connection: Connection): Promise<void> {
    clearTimeout(connection.idleTimer);
    connection.key = undefined;
    connection.closing ??= connection.client
      .then(disconnect, () => undefined)
      .then(() => {
        this.open.delete(connection);
        this.changes.emit("change");
      });
    return connection.closing;
  }
}
