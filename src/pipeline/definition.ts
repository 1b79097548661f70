// The values that pipelines are made of. They refer to each other, so their types stand together.
import type { z } from "zod";
import type { HostedTool, LlmRequest, Model, ToolContext } from "../models/model.js";
import type { McpAddress } from "../protocol/facts.js";
import type { ChildPlan, Plan } from "../protocol/plan.js";
import type { StageReport } from "../protocol/result.js";
import type { SessionStore } from "../protocol/session/turn.js";
import type { TagsContext } from "../protocol/tags.js";
import type { ContentPart, Message } from "../protocol/transcript.js";
import type { McpTools } from "./mcp-tools.js";
import type { Policy } from "./policy.js";
import type { Tool } from "./tool.js";

export type Awaitable<T> = T | Promise<T>;

export interface StageContext<N = Needs> extends ToolContext {
  /** 1 at first, and one more after each failure. */
  attempt: number;
  /** How each needed stage went: its status, usage, model and response id. */
  reports: { [Name in keyof N]?: StageReport };
  /** Emits a `stage:warning` when the attempt ends. */
  warn(code: string, message: string): void;
  /** @internal Release 0.1 began this work, so keys that are made from this one must be made as they were then. */
  begunInFormat1?: boolean;
}

/** Its `idempotencyKey` is the undo's own, and not the stage's. */
export type UndoContext = Omit<StageContext, "reports" | "begunInFormat1">;

/** What a run starts with. `Given` is what a caller passes, and `Value` is what the schema makes of it. */
export interface Input<Given = unknown, Value = unknown> {
  readonly kind: "input";
  readonly schema: z.ZodType<Value, Given>;
}

/**
 * A stage whose result is a `Value`. `Skippable` says whether a `when`, its own or a need's, can leave it out.
 * `Written` is what a model writes for it, before its schema's defaults and transforms.
 */
export interface Stage<Value = unknown, Skippable extends boolean = boolean, Written = unknown> {
  readonly kind: "stage";
  readonly id: string;
  readonly definition: StageDefinition;
  /** Carries the types, and is never set. */
  readonly types?: { value: Value; skippable: Skippable; written: Written };
}

/** The branches of which one gives a value. */
export interface OneOf<Value = unknown, Skippable extends boolean = boolean> {
  readonly kind: "oneOf";
  readonly stages: readonly Stage[];
  /** Carries the types, and is never set. */
  readonly types?: { value: Value; skippable: Skippable };
}

/** What gives a value by running. */
export type Source<Value = unknown, Skippable extends boolean = boolean> =
  Stage<Value, Skippable> | OneOf<Value, Skippable>;

export interface Optional<Value = unknown> {
  readonly kind: "optional";
  readonly stage: Source<Value>;
  readonly failsOnError?: boolean;
}

export type Need = Input | Source | Optional;
export type Needs = Record<string, Need>;

export interface Pipeline<Given = unknown, Output = unknown> {
  readonly kind: "restage:pipeline";
  readonly id: string;
  readonly version: string;
  readonly input: Input;
  readonly stages: ReadonlyMap<string, StageDefinition>;
  readonly plan: Plan;
  /** For a chat pipeline: where its sessions are kept. Default: in Temporal. */
  readonly sessionStore?: SessionStore;
  /** For a chat pipeline: whether it has stages of the user's own, which may refuse a message. */
  readonly screensMessages?: boolean;
  /** Carries the types, and is never set. */
  readonly types?: { given: Given; output: Output };
}

// What the engine keeps of a definition. The functions are declared as methods, whose parameters TypeScript compares
// loosely: that lets a stage's own typed functions be stored here without a cast.

type AnyValues = Record<string, unknown>;

export interface CommonDefinition {
  id: string;
  needs: Needs;
  policy: Policy;
  when?(needs: AnyValues): unknown;
  /** Whether the stage's own code may run as a local activity, given these needs. */
  local?(needs: AnyValues): boolean;
}

export interface TaskDefinition extends CommonDefinition {
  kind: "task";
  run(needs: AnyValues, context: StageContext): unknown;
  /** The source of `run`, by which a rerun under another version knows that it is unchanged. Absent if it cannot tell. */
  source?: string;
  undo?(result: unknown, needs: AnyValues, context: UndoContext): unknown;
}

export type ModelSettings = Pick<LlmRequest, "reasoningEffort" | "maxOutputTokens" | "providerOptions">;

/** What a `pipelineTool` runs. */
export interface SubAgent {
  pipeline: Pipeline;
  /** Makes the run's input from a call's arguments, as the model wrote them. */
  inputOf(args: unknown): unknown;
  timeoutMs?: number;
}

export interface StageTool extends Tool {
  readonly subAgent?: SubAgent;
  /** Set on the tools that a loop was given by an MCP server. */
  readonly mcp?: McpAddress;
}

export interface LlmDefinition extends CommonDefinition {
  kind: "llm";
  models: readonly Model[];
  /** Whether `pick` depends on the run, so that `models` may belong to different tenants. */
  picksPerRun: boolean;
  /** The models to try, in order. */
  pick(needs: AnyValues): Model | readonly Model[];
  system?(needs: AnyValues): Awaitable<string | undefined>;
  messages?(needs: AnyValues): Awaitable<Message[]>;
  prompt?(needs: AnyValues): Awaitable<string | ContentPart[]>;
  cacheKey?(needs: AnyValues): string | undefined;
  output?: z.ZodType;
  check?(output: unknown, needs: AnyValues): unknown;
  /** With `pickTools`, these are the candidates. */
  tools: StageTool[];
  hostedTools: HostedTool[];
  /** By the id under which a run records them. */
  mcpServers: ReadonlyMap<string, McpTools>;
  /** Chooses a run's tools. It is given the same needs as they are. */
  pickTools?(needs: AnyValues, context: TagsContext): Awaitable<readonly unknown[]>;
  /** The name of the need whose response this stage continues. */
  previousResponse?: string;
  maxAttempts: number;
  maxRounds: number;
  settings: ModelSettings;
  /** Set when `messages` depends on nothing but the needs, so that a tool loop does not have to record them. */
  messagesFromNeeds?: boolean;
  /** Makes the stage's result from its answer and its tool rounds. Default: the answer. */
  finish?(answer: unknown, transcript: Message[]): unknown;
  /** What the stage's tools and `pickTools` are given as `needs`. Default: the stage's own. */
  toolNeeds?(needs: AnyValues): AnyValues;
}

export interface ChildDefinition extends CommonDefinition {
  kind: "child";
  pipeline: Pipeline;
  map?: ChildPlan["map"];
  timeoutMs?: number;
  loop?: NonNullable<ChildPlan["loop"]> & {
    until(output: unknown, needs: AnyValues): unknown;
    onMaxRounds: "fail" | "last";
  };
  /** One input for each child run. A loop asks once for each round, with the output of the round before. */
  items(needs: AnyValues, last?: unknown): Awaitable<readonly unknown[]>;
}

export interface ApprovalDefinition extends CommonDefinition {
  kind: "approval";
  question(needs: AnyValues): unknown;
  answer: z.ZodType;
  timeoutMs?: number;
}

export interface EventDefinition extends CommonDefinition {
  kind: "event";
  schema: z.ZodType;
  timeoutMs?: number;
}

export interface SleepDefinition extends CommonDefinition {
  kind: "sleep";
  /** How long to sleep, or until when. Both are in milliseconds. */
  end(needs: AnyValues): Promise<{ forMs: number } | { until: number }>;
}

export type StageDefinition =
  TaskDefinition | LlmDefinition | ChildDefinition | ApprovalDefinition | EventDefinition | SleepDefinition;
