// The one file that loads the MCP client, and only when it is handed a transport.
import { untilAborted } from "../../src/abort.js";
import type { McpConnection, McpTools } from "../../src/pipeline/mcp-tools.js";
import type { Tags } from "../../src/protocol/tags.js";

/** How long a server is given to hear that its session is over. */
const GOODBYE_MS = 1_000;

interface RequestOptions {
  signal: AbortSignal;
  timeout: number;
}

/** What Restage uses of the official client. */
export interface McpClient {
  /** Absent once the connection has closed. */
  readonly transport?: { close(): Promise<void>; terminateSession?(): Promise<void> };
  getServerCapabilities(): { tools?: object } | undefined;
  request(request: { method: string; params: object }, schema: unknown, options: RequestOptions): Promise<unknown>;
  callTool(params: { name: string; arguments: object; _meta: object }, options: RequestOptions): Promise<unknown>;
  close(): Promise<void>;
}

/** Connects within the server's `connectTimeout`. Whatever is made too late, or does not connect, is closed. */
export async function connect(server: McpTools, tags: Tags, stop: AbortSignal): Promise<McpClient> {
  const tooLate = new AbortController();
  const timer = setTimeout(() => tooLate.abort(new Error("It did not connect in time.")), server.connectTimeoutMs);
  const signal = AbortSignal.any([stop, tooLate.signal]);
  const making = Promise.try(() => server.connect({ tags, signal }));
  let made: McpConnection | undefined;
  try {
    made = await untilAborted(signal, making);
    return await untilAborted(signal, asClient(made, { signal, timeout: server.connectTimeoutMs }));
  } catch (error) {
    const closing = making.then((connection) => connection.close()).catch(() => undefined);
    if (made) await closing;
    throw error;
  } finally {
    clearTimeout(timer);
  }
}

// The types of the package cannot be named in what Restage exports, so they are asserted here.
async function asClient(connection: McpConnection, options: RequestOptions): Promise<McpClient> {
  if ("callTool" in Object(connection)) {
    const client = connection as unknown as McpClient;
    if (!client.transport) throw new Error(`The client that "connectToServer" gave is not connected.`);
    return client;
  }
  if (!("start" in Object(connection))) throw new Error(`"connectToServer" must give a client or a transport.`);
  const { Client } = await import("@modelcontextprotocol/client");
  options.signal.throwIfAborted();
  const client = new Client({ name: "restage", version: "1" });
  await client.connect(connection as Parameters<typeof client.connect>[0], options);
  return client as unknown as McpClient;
}

/** Ends the session, the connection and any child process. It never rejects. */
export async function disconnect(client: McpClient): Promise<void> {
  await untilAborted(AbortSignal.timeout(GOODBYE_MS), () => client.transport?.terminateSession?.()).catch(
    () => undefined,
  );
  await Promise.try(() => client.close()).catch(() => undefined);
}
