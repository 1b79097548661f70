// Which tools a loop has. They are chosen once, and recorded with its first request.
import type { HostedTool } from "../../src/models/model.js";
import type { LlmDefinition } from "../../src/pipeline/definition.js";
import { type ToolEntry, withoutCredentials } from "../../src/pipeline/tools-option.js";
import { canonicalJson } from "../../src/protocol/canonical-json.js";
import type { ToolOffer } from "../../src/protocol/facts.js";
import { AttemptFailure } from "../execution/attempt-failure.js";
import { digestOf } from "../execution/digest.js";
import type { StepContext } from "../worker-state.js";

/** A stage with only the tools of this run. `offer` is absent if every run has the same ones. */
export interface OfferingStage extends LlmDefinition {
  offer?: ToolOffer;
}

export async function withOfferedTools(context: StepContext, stage: LlmDefinition): Promise<OfferingStage> {
  const recorded = context.input.conversation?.offer ?? context.execution.memory.call?.offer;
  if (!recorded && !stage.pickTools) return stage;
  const offer = recorded ?? (await makeOffer(context, stage));
  return {
    ...stage,
    offer,
    tools: stage.tools.filter(({ name }) => offer.tools.includes(name)),
    hostedTools: stage.hostedTools.filter((each) => offer.hosted.includes(hostedId(each))),
  };
}

async function makeOffer({ execution, input }: StepContext, stage: LlmDefinition): Promise<ToolOffer> {
  const among: ToolEntry[] = [...stage.tools, ...stage.hostedTools];
  const needs = stage.toolNeeds?.(input.needs) ?? input.needs;
  const picked = stage.pickTools ? await stage.pickTools(needs, { tags: execution.tags }) : among;
  if (!Array.isArray(picked) || picked.some((each) => !among.includes(each))) {
    const message = `"tools.pick" must return a list of tools that are in "tools.among".`;
    throw new AttemptFailure("invalid_request", message, { billed: false });
  }
  const isPicked = (each: ToolEntry): boolean => picked.includes(each);
  return {
    tools: stage.tools.filter(isPicked).map(({ name }) => name),
    hosted: stage.hostedTools.filter(isPicked).map(hostedId),
  };
}

function hostedId(tool: HostedTool): string {
  return digestOf(canonicalJson(withoutCredentials(tool)));
}
