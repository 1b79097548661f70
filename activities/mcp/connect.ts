// The one file that loads the MCP client, and only when it is handed a transport.
import { z } from "zod";
import { untilAborted } from "../../src/abort.js";
import type { McpConnection, McpTools } from "../../src/pipeline/mcp-tools.js";
import type { Tags } from "../../src/protocol/tags.js";
import { messageOf } from "../../src/protocol/text.js";
import { isServerGone } from "./errors.js";

/** How long a server is given to hear that its session is over. */
const GOODBYE_MS = 1_000;
const PROBES = 3;

interface RequestOptions {
  signal: AbortSignal;
  timeout: number;
}

/** What Restage uses of the official client. */
export interface McpClient {
  /** Absent once the connection has closed. */
  readonly transport?: { close(): Promise<void>; terminateSession?(): Promise<void> };
  onerror?: (error: Error) => void;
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
    const client = await untilAborted(signal, asClient(made, { signal, timeout: server.connectTimeoutMs }));
    closeWhenServerDies(client, server.connectTimeoutMs);
    return client;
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

/** A call whose HTTP stream breaks would wait out its timeout. Closing the connection ends it at once. */
function closeWhenServerDies(client: McpClient, timeout: number): void {
  const { onerror } = client;
  let isLooking = false;
  client.onerror = (error) => {
    onerror?.(error);
    if (isLooking || !messageOf(error).startsWith("SSE stream disconnected")) return;
    isLooking = true;
    void closeIfGone(client, timeout)
      .catch(() => undefined)
      .finally(() => {
        isLooking = false;
      });
  };
}

/** It asks more than once, as a request may be sent on a socket that has died too. The newest protocol has no ping. */
async function closeIfGone(client: McpClient, timeout: number): Promise<void> {
  for (let tries = 0; tries < PROBES && client.transport; tries++) {
    try {
      const options = { signal: AbortSignal.timeout(timeout), timeout };
      await client.request({ method: "tools/list", params: {} }, z.unknown(), options);
      return;
    } catch (error) {
      if (isServerGone(error)) await client.close();
    }
  }
}

/** Ends the session, the connection and any child process. It never rejects. */
export async function disconnect(client: McpClient): Promise<void> {
  await untilAborted(AbortSignal.timeout(GOODBYE_MS), () => client.transport?.terminateSession?.()).catch(
    () => undefined,
  );
  await Promise.try(() => client.close()).catch(() => undefined);
}
