import type { AssistantMessage, ContentPart, Message } from "../../protocol/transcript.js";
import { parseJson } from "../answer.js";
import { cacheBreakpoints } from "../cache-breakpoints.js";
import type { RoundRequest } from "../round.js";
import { invalidRequest } from "../round-request.js";
import { withSystemFirst } from "../system-first.js";
import { type AiSdkLanguageModel, originOf, type RoundState } from "./language-model.js";

type Json = Record<string, unknown>;

/** Providers read only the options under their own name. */
const BREAKPOINT = { providerOptions: { anthropic: { cacheControl: { type: "ephemeral" } } } };

/** The argument of `doStream`. */
export function callOptions(request: RoundRequest, model: AiSdkLanguageModel): Json {
  const { systemPrompt, jsonSchema, hostedTools, cacheKey, providerOptions: extra } = request;
  if (request.model !== model.modelId) {
    throw invalidRequest(`An AI SDK model has its name built in. Make another for "${request.model}".`);
  }
  // A provider would leave such a tool out with no more than a warning.
  const foreign = hostedTools.find(({ type }) => !type.startsWith("provider"));
  if (foreign) {
    throw invalidRequest(`Give aiSdk() the hosted tool "${foreign.type}" as { type: "provider", id, name, args }.`);
  }
  const functions = request.functions.map(({ parameters, ...tool }) => ({
    type: "function",
    ...tool,
    inputSchema: parameters,
  }));
  const marked = cacheBreakpoints(request.messages);
  return {
    maxOutputTokens: request.maxOutputTokens,
    reasoning: request.reasoningEffort,
    ...(cacheKey && { providerOptions: { openai: { promptCacheKey: cacheKey } } }),
    ...extra,
    prompt: [
      ...(systemPrompt ? [{ role: "system", content: systemPrompt }] : []),
      ...withSystemFirst(request.messages)
        .map((message, index) => ({
          role: message.role,
          content: contentOf(message, model),
          ...(marked.has(index) && BREAKPOINT),
        }))
        // Anthropic refuses a message with no parts.
        .filter(({ content }) => content.length > 0),
    ],
    tools: functions.length + hostedTools.length > 0 ? [...functions, ...hostedTools] : undefined,
    responseFormat: jsonSchema && { type: "json", name: "output", schema: jsonSchema },
    abortSignal: request.signal,
  };
}

function contentOf(message: Message, model: AiSdkLanguageModel): string | Json[] {
  switch (message.role) {
    case "system":
      return message.content;
    case "user":
      if (typeof message.content === "string") return [{ type: "text", text: message.content }];
      return message.content.map((part) => userPart(part, model));
    case "assistant":
      return assistantParts(message, model);
    case "tool": {
      const output = { type: message.isError ? "error-text" : "text", value: message.content };
      return [{ type: "tool-result", toolCallId: message.toolCallId, toolName: message.name, output }];
    }
  }
}

function assistantParts(message: AssistantMessage, model: AiSdkLanguageModel): Json[] {
  // Only this provider writes a state with this origin.
  const written = message.providerState as RoundState | undefined;
  const state = written?.origin === originOf(model) ? written : undefined;
  return [
    ...(state?.reasoning ?? []).map((part) => ({ type: "reasoning", ...part })),
    ...(message.content ? [{ type: "text", text: message.content }] : []),
    ...(message.toolCalls ?? []).map((call) => {
      // Providers take only an object here, whatever the tool's schema is and whatever the model wrote.
      const value = parseJson(call.arguments) ?? call.arguments;
      const input = typeof value === "object" && !Array.isArray(value) ? value : { value };
      const providerOptions = state?.calls[call.id];
      return { type: "tool-call", toolCallId: call.id, toolName: call.name, input, providerOptions };
    }),
  ];
}

function userPart(part: ContentPart, { specificationVersion }: AiSdkLanguageModel): Json {
  if (part.type === "text") return part;
  if (!part.url) throw invalidRequest("aiSdk() takes a file by its url, not by a fileId.");
  const [, inlineType, base64] = /^data:([^;,]+)[^,]*;base64,(.*)$/s.exec(part.url) ?? [];
  if (!base64 && part.url.startsWith("data:")) throw invalidRequest("aiSdk() takes a data URL only in base64.");
  const tagged = base64 ? { type: "data", data: base64 } : { type: "url", url: new URL(part.url) };
  return {
    type: "file",
    mediaType: inlineType ?? (part.type === "image" ? "image/*" : "application/pdf"),
    filename: part.type === "file" ? part.filename : undefined,
    data: specificationVersion === "v4" ? tagged : (tagged.data ?? tagged.url),
  };
}
