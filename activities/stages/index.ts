import { parseAnswer } from "../../src/models/answer.js";
import { checkToolCall, toolResultText } from "../../src/models/tool-calls.js";
import type {
  ApprovalDefinition,
  ChildDefinition,
  LlmDefinition,
  StageDefinition,
  TaskDefinition,
} from "../../src/pipeline/definition.js";
import type { Fact } from "../../src/protocol/facts.js";
import { paginate } from "../../src/protocol/json.js";
import { MAX_ITEMS, MAX_ITEMS_BYTES, PAGE_BYTES } from "../../src/protocol/limits.js";
import type { StepInput } from "../../src/protocol/steps.js";
import type { ToolCall } from "../../src/protocol/transcript.js";
import { Setback } from "../execution/attempt-failure.js";
import type { Execution } from "../execution/execution.js";
import { asJson, refuseTooLarge } from "../execution/values.js";
import type { WorkerState } from "../worker-state.js";

// What a step does when it is not a model round. Each function gives the facts of the step's result.

export interface Work {
  worker: WorkerState;
  execution: Execution;
  input: StepInput;
  /** Of the needs, by which a rerun knows the stage's result. */
  digest: string;
}

/** Ends a stage before it begins, if its `when` says no or an earlier run has its result. */
export async function shortcut(
  { worker, execution, input, digest }: Work,
  stage: StageDefinition,
): Promise<Fact | undefined> {
  const { args, memory, context } = execution;
  // Once a model has been asked, the stage is under way.
  if (args.step !== stage.id || memory.promptDigest !== undefined) return undefined;
  if (stage.when && !(await stage.when(input.needs))) return { type: "ended", status: "skipped" };
  // The runs of a child stage do their own reusing, item by item.
  if (!args.sources || stage.kind === "child") return undefined;
  return worker.earlierRuns.find(context.client, args.sources, stage.id, digest);
}

export async function runTask(
  { execution, input: { needs, reports }, digest }: Work,
  stage: TaskDefinition,
): Promise<Fact[]> {
  const { signal, idempotencyKey, memory, outbox } = execution;
  const warn = (code: string, message: string): void =>
    outbox.add({ type: "warning", code, message: String(message).slice(0, 2_000) });
  const value = await stage.run(needs, { signal, idempotencyKey, attempt: memory.attempt, reports, warn });
  return [{ type: "ended", status: "completed", value: asJson(value, "output"), digest }];
}

export async function runTool({ execution, input }: Work, stage: LlmDefinition, call: ToolCall): Promise<Fact[]> {
  const checked = await checkToolCall(stage.tools, call);
  if (!checked.ok) throw new Setback("invalid_arguments", checked.error);
  const { signal, idempotencyKey } = execution;
  const value = await checked.tool.runApproved(checked.args, { signal, idempotencyKey, needs: input.needs });
  const result = toolResultText(asJson(value, `the result of "${call.name}"`));
  return [{ type: "tool-result", callId: call.id, tool: call.name, result, isError: false }];
}

export async function listItems({ worker, execution, input }: Work, stage: ChildDefinition): Promise<Fact[]> {
  const items = await stage.items(input.needs);
  if (!Array.isArray(items)) throw new Setback("not_json", `"items" must return a list, not ${typeof items}.`);
  if (items.length > MAX_ITEMS) {
    throw new Setback("too_many_items", `it has ${items.length} items, over the limit of ${MAX_ITEMS}. Group them.`);
  }
  const from = execution.args.sources?.[0]?.from ?? "";
  if (from.startsWith(`${stage.id}[`) && !items.some((_, index) => `${from}/`.startsWith(`${stage.id}[${index}]/`))) {
    throw new Setback("unknown_stage", `"${from}" cannot be rerun: there are ${items.length} items, counted from 0.`);
  }
  if (stage.map) asJson(items, "items");
  else asJson(items[0], "input");
  refuseTooLarge(items, "its items", Math.max(MAX_ITEMS_BYTES, worker.payloadLimit));

  const pages = paginate(items, PAGE_BYTES).map((page): Fact => ({ type: "items", ...page }));
  for (const page of pages.slice(0, -1)) {
    refuseTooLarge(page, "one of its items", worker.payloadLimit);
    await execution.outbox.flush(page);
  }
  return [pages.at(-1) ?? { type: "items", offset: 0, items: [] }];
}

export async function askOrJudge({ execution, input, digest }: Work, stage: ApprovalDefinition): Promise<Fact[]> {
  const { answer } = execution.args;
  const approvalId = stage.id;
  if (!answer) return [{ type: "asked", approvalId, question: asJson(await stage.question(input.needs), "question") }];
  const parsed = await parseAnswer(stage.answer, answer.value);
  if (!parsed.ok) return [{ type: "judged", approvalId, outcome: "invalid", message: parsed.error }];
  return [
    { type: "judged", approvalId, outcome: "accepted" },
    { type: "ended", status: "completed", value: asJson(parsed.value, "answer"), digest },
  ];
}
