import pRetry from "p-retry";
import { z } from "zod";
import { jsonSchema } from "../../src/models/json-schema.js";
import { strictSchema } from "../../src/models/strict-schema/index.js";
import type { McpTools } from "../../src/pipeline/mcp-tools.js";
import type { OfferedMcpTool } from "../../src/protocol/facts.js";
import { clip, messageOf } from "../../src/protocol/text.js";
import { AttemptFailure } from "../execution/attempt-failure.js";
import type { StepContext } from "../worker-state.js";
import type { McpClient } from "./connect.js";

/** However many attempts `retry` allows a call, a run does not wait for ever for a list. */
const MAX_ATTEMPTS = 10;
const MAX_PAGES = 100;

/** The client's own `listTools` refuses the whole list for one tool that is malformed. */
const page = z.looseObject({ tools: z.array(z.unknown()), nextCursor: z.string().nullish() });
const listedTool = z.object({
  name: z.string().min(1),
  description: z.string().nullish(),
  inputSchema: z.looseObject({ type: z.literal("object").optional() }).nullish(),
});

export type ListedTool = Pick<OfferedMcpTool, "tool" | "description" | "inputSchema">;

/** The server's tools that a model can be offered. The run is warned of the others. */
export async function listTools(context: StepContext, server: McpTools): Promise<ListedTool[]> {
  const { execution } = context;
  const what = server.name === undefined ? "an MCP server" : `MCP server "${server.name}"`;
  const warn = (code: string, message: string): void =>
    execution.outbox.add({ type: "warning", code, message: clip(message, 2_000) });
  let listed: unknown[];
  try {
    listed = await listWithRetries(context, server);
  } catch (error) {
    if (execution.stopped) throw error;
    // The error may quote an address or a token, so it goes to the worker's log and not to history.
    execution.context.log.warn(`The tools of ${what} could not be listed: ${messageOf(error)}`);
    const message = `${what} did not list its tools. The worker's log says why.`;
    if (server.onUnavailable !== "skip") throw new AttemptFailure("mcp_unavailable", message, { billed: false });
    warn("mcp_unavailable", message);
    return [];
  }

  const usable = new Map<string, ListedTool>();
  for (const entry of listed) {
    const { name } = Object(entry);
    if (usable.has(name) || (server.only && !server.only.includes(name))) continue;
    try {
      usable.set(name, readTool(entry));
    } catch (error) {
      const reason = error instanceof z.ZodError ? z.prettifyError(error) : messageOf(error);
      warn("mcp_tool_unusable", `The tool ${JSON.stringify(name)} of ${what} is left out: ${reason}`);
    }
  }
  return [...usable.values()];
}

function listWithRetries({ worker, execution }: StepContext, server: McpTools): Promise<unknown[]> {
  const { maximumAttempts, initialInterval, backoffCoefficient, maximumInterval } = server.policy.retry;
  const timeout = server.connectTimeoutMs;
  const attempt = async (): Promise<unknown[]> => {
    const signal = AbortSignal.any([execution.signal, AbortSignal.timeout(timeout)]);
    try {
      using held = await worker.mcp.hold(server, execution.tags, signal);
      return await readPages(held.client, signal, timeout).catch((error: unknown) => {
        if (!execution.stopped) held.discard();
        throw error;
      });
    } catch (cause) {
      // p-retry gives up on a TypeError.
      throw new Error(messageOf(cause), { cause });
    }
  };
  return pRetry(attempt, {
    retries: Math.min(maximumAttempts, MAX_ATTEMPTS) - 1,
    minTimeout: initialInterval,
    factor: backoffCoefficient,
    maxTimeout: maximumInterval,
    signal: execution.signal,
  });
}

async function readPages(client: McpClient, signal: AbortSignal, timeout: number): Promise<unknown[]> {
  if (!client.getServerCapabilities()?.tools) return [];
  const pages: unknown[][] = [];
  for (let params = {}; pages.length < MAX_PAGES;) {
    const answer = await client.request({ method: "tools/list", params }, page, { signal, timeout });
    const { tools, nextCursor } = page.parse(answer);
    pages.push(tools);
    if (!nextCursor) return pages.flat();
    params = { cursor: nextCursor };
  }
  throw new Error(`Its list has over ${MAX_PAGES} pages.`);
}

/** It throws for a tool that a model cannot be offered. */
function readTool(entry: unknown): ListedTool {
  const { name, description, inputSchema: given } = listedTool.parse(entry);
  // An object that says nothing of its keys is how servers write a tool without parameters.
  const saysNothing = ["properties", "additionalProperties", "$ref"].every((keyword) => given?.[keyword] === undefined);
  const inputSchema = { ...given, type: "object", ...(saysNothing && { properties: {} }) };
  strictSchema(jsonSchema(inputSchema));
  return { tool: name, description: description ?? "", inputSchema };
}
