import type { HostedTool } from "../models/model.js";
import { canonicalJson } from "../protocol/canonical-json.js";
import type { TagsContext } from "../protocol/tags.js";
import { checkFunction, checkKeys, refuse } from "./checks.js";
import type { Awaitable, LlmDefinition } from "./definition.js";
import { identifyServers, isShownMcpName } from "./mcp-names.js";
import { isMcpTools, type McpTools } from "./mcp-tools.js";
import type { Tool } from "./tool.js";

/** What may stand in the `tools` of a stage whose needs have these values. */
export type ToolEntry<Needs = never> = Tool<unknown, Needs> | McpTools | HostedTool;

/** Chooses for each run. The candidates are listed so that any worker can find the chosen ones again. */
export interface ToolChoice<Needs> {
  among: readonly ToolEntry<Needs>[];
  /** Asked once, as the loop begins. What it leaves out is neither offered to the model nor run. */
  pick: (needs: Needs, context: TagsContext) => Awaitable<readonly ToolEntry<Needs>[]>;
}

/** `Needs` is the type of the values that the tools and `pick` are given. */
export type ToolsOption<Needs> = readonly ToolEntry<Needs>[] | ToolChoice<Needs>;

type StageTools = Pick<LlmDefinition, "tools" | "hostedTools" | "mcpServers" | "pickTools">;

/** Checks a stage's `tools`, and sorts them by kind. */
export function readTools<Needs>(where: string, option: ToolsOption<Needs>): StageTools {
  if (typeof option !== "object" || option === null || !("among" in option)) return sortTools(where, "tools", option);
  checkKeys(`tools of ${where}`, option, ["among", "pick"]);
  checkFunction(where, "tools.pick", option.pick);
  const sorted = sortTools(where, "tools.among", option.among);
  const hosted = sorted.hostedTools.map((each) => canonicalJson(withoutCredentials(each)));
  if (new Set(hosted).size < hosted.length) {
    refuse(where, `two hosted tools in "tools.among" differ in nothing but credentials. Give each a label of its own.`);
  }
  // The stage hands it the values of the needs that `Needs` was made from.
  return { ...sorted, pickTools: option.pick as LlmDefinition["pickTools"] };
}

function sortTools(where: string, field: string, all: readonly ToolEntry[]): StageTools {
  if (!Array.isArray(all))
    refuse(where, `"${field}" must be a list${field === "tools" ? ", or { among, pick }" : ""}.`);
  const tools: Tool[] = [];
  const hostedTools: HostedTool[] = [];
  const servers: McpTools[] = [];
  for (const [index, each] of all.entries()) {
    if (isMcpTools(each)) servers.push(each);
    else if (typeof each?.runApproved === "function") {
      if (tools.some(({ name }) => name === each.name)) refuse(where, `two tools are named "${each.name}".`);
      tools.push(each);
    } else if (typeof each?.type === "string" && each.type !== "function") hostedTools.push(each);
    else {
      refuse(
        where,
        `"${field}[${index}]" must be made by tool(), pipelineTool() or mcpTools(), or be a hosted tool such as { type: "web_search" }.`,
      );
    }
  }
  return { tools, hostedTools, mcpServers: identifyServers(where, servers) };
}

/** A hosted tool's credentials decide no answer, and a hash of them does not belong in history. */
export function withoutCredentials({ headers: _headers, authorization: _authorization, ...rest }: HostedTool): object {
  return rest;
}

/** Whether a browser may be sent the arguments and results of the stage's tool of this name. It asks no server. */
export function isToolShown(definition: LlmDefinition, toolName: string): boolean {
  return definition.tools.find(({ name }) => name === toolName)?.shown ?? isShownMcpName(definition, toolName);
}
