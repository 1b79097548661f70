// Which tools a loop has. They are chosen once, and recorded with its first request.
import { jsonSchema } from "../../src/models/json-schema.js";
import type { HostedTool } from "../../src/models/model.js";
import type { LlmDefinition, StageTool } from "../../src/pipeline/definition.js";
import { offeredName } from "../../src/pipeline/mcp-names.js";
import type { McpTools } from "../../src/pipeline/mcp-tools.js";
import { isToolShown, type ToolEntry, withoutCredentials } from "../../src/pipeline/tools-option.js";
import { canonicalJson } from "../../src/protocol/canonical-json.js";
import type { OfferedMcpTool, ToolOffer } from "../../src/protocol/facts.js";
import { AttemptFailure } from "../execution/attempt-failure.js";
import { digestOf } from "../execution/digest.js";
import { listTools } from "../mcp/list-tools.js";
import type { StepContext } from "../worker-state.js";

/** A stage with only the tools of this run. `offer` is absent if every run has the same ones. */
export interface OfferingStage extends LlmDefinition {
  offer?: ToolOffer;
}

export async function withOfferedTools(context: StepContext, stage: LlmDefinition): Promise<OfferingStage> {
  const recorded = context.input.conversation?.offer ?? context.execution.memory.call?.offer;
  if (!recorded && !stage.pickTools && stage.mcpServers.size === 0) return stage;
  const offer = recorded ?? (await makeOffer(context, stage));
  return {
    ...stage,
    offer,
    tools: [
      ...stage.tools.filter(({ name }) => offer.tools.includes(name)),
      ...(offer.mcp ?? []).flatMap((each) => asTool(stage, each) ?? []),
    ],
    hostedTools: stage.hostedTools.filter((each) => offer.hosted.includes(hostedId(each))),
  };
}

async function makeOffer(context: StepContext, stage: LlmDefinition): Promise<ToolOffer> {
  const { execution, input } = context;
  const among: ToolEntry[] = [...stage.tools, ...stage.hostedTools, ...stage.mcpServers.values()];
  const needs = stage.toolNeeds?.(input.needs) ?? input.needs;
  const picked = stage.pickTools ? await stage.pickTools(needs, { tags: execution.tags }) : among;
  if (!Array.isArray(picked) || picked.some((each) => !among.includes(each))) {
    const message = `"tools.pick" must return a list of tools that are in "tools.among".`;
    throw new AttemptFailure("invalid_request", message, { billed: false });
  }
  const isPicked = (each: ToolEntry): boolean => picked.includes(each);
  const servers = [...stage.mcpServers].filter(([, server]) => isPicked(server));
  return {
    tools: stage.tools.filter(isPicked).map(({ name }) => name),
    hosted: stage.hostedTools.filter(isPicked).map(hostedId),
    mcp: servers.length > 0 ? await listServers(context, stage, servers) : undefined,
  };
}

async function listServers(
  context: StepContext,
  stage: LlmDefinition,
  servers: [string, McpTools][],
): Promise<OfferedMcpTool[]> {
  const lists = await Promise.all(servers.map(([, server]) => listTools(context, server)));
  const taken = new Set<string>();
  return servers.flatMap((server, index) =>
    (lists[index] ?? []).map((listed) => {
      const name = offeredName(stage, server, listed.tool, taken);
      taken.add(name);
      return { ...listed, server: server[0], name };
    }),
  );
}

/** A recorded tool in the form that a round offers and checks. It is gone if a deploy has removed its server. */
function asTool(stage: LlmDefinition, offered: OfferedMcpTool): StageTool | undefined {
  const { server: id, tool, name, description, inputSchema } = offered;
  const server = stage.mcpServers.get(id);
  if (!server) return undefined;
  const run = (): never => {
    throw new Error("A call of an MCP server's tool is a step of its own.");
  };
  return {
    type: "function",
    name,
    description,
    input: jsonSchema(inputSchema),
    mcp: { server: id, tool },
    shown: isToolShown(stage, name),
    policy: server.policyOf(tool),
    needsApproval: (args, context) => server.needsApproval(tool, Object(args), context),
    run,
    runApproved: run,
  };
}

function hostedId(tool: HostedTool): string {
  return digestOf(canonicalJson(withoutCredentials(tool)));
}
