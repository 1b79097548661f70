/** A language model of the Vercel AI SDK, described by its shape so that Restage type-checks without that SDK. */
export interface AiSdkLanguageModel {
  readonly specificationVersion: "v2" | "v3" | "v4";
  readonly provider: string;
  readonly modelId: string;
  doStream(options: never): PromiseLike<{ stream: unknown }>;
}

export type ProviderMetadata = Record<string, Record<string, unknown>>;

/** The parts of a stream that matter here. Where versions differ, the first form is v2's. */
export type StreamPart = { providerMetadata?: ProviderMetadata } & (
  | { type: "text-delta"; delta: string }
  | { type: "reasoning-start" | "reasoning-delta" | "reasoning-end"; id: string; delta?: string }
  | { type: "tool-call"; toolCallId: string; toolName: string; input: string; providerExecuted?: boolean }
  | { type: "source"; url?: string; title?: string; filename?: string }
  | { type: "error"; error: unknown }
  | { type: "finish"; finishReason: string | { unified: string; raw?: string }; usage: FlatUsage | NestedUsage }
);

export interface FlatUsage {
  inputTokens?: number;
  outputTokens?: number;
  reasoningTokens?: number;
  cachedInputTokens?: number;
}

export interface NestedUsage {
  inputTokens: { total?: number; cacheRead?: number; cacheWrite?: number };
  outputTokens: { total?: number; reasoning?: number };
}

/** What a round must be sent back: signed reasoning, and the signatures that some providers put on calls. */
export interface RoundState {
  origin: string;
  reasoning: { text: string; providerOptions?: ProviderMetadata }[];
  calls: Record<string, ProviderMetadata>;
}

export function originOf({ provider, modelId }: AiSdkLanguageModel): string {
  return `${provider}/${modelId}`;
}
