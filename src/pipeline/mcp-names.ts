// What MCP servers and their tools are called in a stage. A client cannot ask a server which tools are its own, so the
// names are given out in such a way that a name alone says whether its tool is shown.
import { hash } from "node:crypto";
import { refuse } from "./checks.js";
import type { LlmDefinition } from "./definition.js";
import { includesTool, type McpTools } from "./mcp-tools.js";
import { toToolName } from "./tool.js";

/** Ends the name of a tool that could not have its usual one. */
const RENAMED = /__[0-9a-f]{6}$/;

function shortHash(...parts: unknown[]): string {
  return hash("sha256", JSON.stringify(parts)).slice(0, 6);
}

/** A stage's servers by id. Several without a name go by their functions' source, so that their order does not matter. */
export function identifyServers(where: string, servers: McpTools[]): Map<string, McpTools> {
  const byId = new Map<string, McpTools>();
  const isAlone = servers.filter(({ name }) => name === undefined).length === 1;
  for (const server of new Set(servers)) {
    const { name, connect } = server;
    if (name !== undefined && byId.has(name)) refuse(where, `two MCP servers are named "${name}".`);
    let id = name ?? (isAlone ? "" : `#${shortHash(String(connect))}`);
    while (byId.has(id)) id += "+";
    byId.set(id, server);
  }
  return byId;
}

function usualName({ name }: McpTools, tool: string): string {
  return toToolName(name === undefined ? tool : `${name}_${tool}`);
}

/** Whether any of the stage's servers shows a tool that would have this name. */
export function isShownMcpName({ mcpServers }: Pick<LlmDefinition, "mcpServers">, name: string): boolean {
  if (RENAMED.test(name)) return false;
  return mcpServers.values().some((server) => {
    const { shown } = server;
    if (shown === true) return name.startsWith(usualName(server, ""));
    return shown !== false && shown.some((tool) => usualName(server, tool) === name);
  });
}

/** The name under which a model is offered a server's tool. `taken` has those given out so far. */
export function offeredName(
  stage: Pick<LlmDefinition, "tools" | "mcpServers">,
  [id, server]: [string, McpTools],
  tool: string,
  taken: ReadonlySet<string>,
): string {
  const usual = usualName(server, tool);
  const isShown = includesTool(server.shown, tool);
  const isFree = (name: string): boolean => !taken.has(name) && !stage.tools.some((own) => own.name === name);
  if (isFree(usual) && (isShown || !isShownMcpName(stage, usual))) return usual;
  for (let tries = 0; ; tries++) {
    const name = `${usual.slice(0, 56)}__${shortHash(id, tool, tries)}`;
    if (isFree(name)) return name;
  }
}
