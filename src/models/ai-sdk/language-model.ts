/** A language model of the Vercel AI SDK, described by its shape so that Restage type-checks without that SDK. */
export interface AiSdkLanguageModel {
  readonly specificationVersion: "v2" | "v3" | "v4";
  readonly provider: string;
  readonly modelId: string;
  doStream(options: never): PromiseLike<{ stream: unknown; response?: { headers?: Record<string, string> } }>;
}

export type ProviderMetadata = Record<string, Record<string, unknown>>;

/** The parts of a stream that matter here. Where versions differ, the first form is v2's. */
export type StreamPart = { providerMetadata?: ProviderMetadata } & (
  | { type: `${"text" | "reasoning"}-${"start" | "delta" | "end"}`; id: string; delta?: string }
  | { type: "tool-call"; toolCallId: string; toolName: string; input: unknown; providerExecuted?: boolean }
  | {
      type: "tool-result";
      toolCallId: string;
      toolName: string;
      result: unknown;
      isError?: boolean;
      preliminary?: boolean;
    }
  | { type: "tool-approval-request" }
  | { type: "file"; mediaType: string }
  | { type: "source"; url?: string; title?: string; filename?: string }
  | { type: "error"; error: unknown }
  | { type: "finish"; finishReason: string | { unified: string; raw?: string }; usage: FlatUsage | NestedUsage }
);

export interface FlatUsage {
  inputTokens?: number;
  outputTokens?: number;
  totalTokens?: number;
  reasoningTokens?: number;
  cachedInputTokens?: number;
}

export interface NestedUsage {
  inputTokens: { total?: number; cacheRead?: number; cacheWrite?: number };
  outputTokens: { total?: number; reasoning?: number };
}

export function originOf({ provider, modelId }: AiSdkLanguageModel): string {
  return `${provider}/${modelId}`;
}
