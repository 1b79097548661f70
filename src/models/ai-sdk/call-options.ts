import type { Attachment, ContentPart, Message, ToolMessage } from "../../protocol/transcript.js";
import { cacheBreakpoints } from "../cache-breakpoints.js";
import type { RoundRequest } from "../round.js";
import { invalidRequest } from "../round-request.js";
import { withSystemFirst } from "../system-first.js";
import { type AiSdkLanguageModel, originOf } from "./language-model.js";
import { turnParts } from "./turn-state.js";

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
      return turnParts(message, originOf(model));
    case "tool": {
      const output = toolOutput(message, model);
      return [{ type: "tool-result", toolCallId: message.toolCallId, toolName: message.name, output }];
    }
  }
}

function toolOutput({ content, attachments = [], isError }: ToolMessage, model: AiSdkLanguageModel): Json {
  if (attachments.length === 0) return { type: isError ? "error-text" : "text", value: content };
  const text = content ? [{ type: "text", text: content }] : [];
  return { type: "content", value: [...text, ...attachments.map((part) => toolFile(part, model))] };
}

/** Each version of the specification has its own form for a file in a tool's result. */
function toolFile(part: Attachment, model: AiSdkLanguageModel): Json {
  if (model.specificationVersion === "v4") return userPart(part, model);
  const { mediaType, filename, base64, url } = fileOf(part);
  if (model.specificationVersion === "v3") {
    const form = base64 ? { type: `${part.type}-data`, data: base64 } : { type: `${part.type}-url`, url };
    return { ...form, mediaType, filename };
  }
  if (!base64) throw invalidRequest("An AI SDK model of specification v2 takes a tool's file only as a data URL.");
  return { type: "media", data: base64, mediaType };
}

function userPart(part: ContentPart, { specificationVersion }: AiSdkLanguageModel): Json {
  if (part.type === "text") return part;
  const { mediaType, filename, base64, url } = fileOf(part);
  const tagged = base64 ? { type: "data", data: base64 } : { type: "url", url: new URL(url) };
  return {
    type: "file",
    mediaType,
    filename,
    data: specificationVersion === "v4" ? tagged : (tagged.data ?? tagged.url),
  };
}

function fileOf(part: Attachment): { mediaType: string; filename?: string; base64?: string; url: string } {
  const { url } = part;
  if (!url) throw invalidRequest("aiSdk() takes a file by its url, not by a fileId.");
  const [, inlineType, base64] = /^data:([^;,]+)[^,]*;base64,(.*)$/s.exec(url) ?? [];
  if (!base64 && url.startsWith("data:")) throw invalidRequest("aiSdk() takes a data URL only in base64.");
  const mediaType = inlineType ?? (part.type === "image" ? "image/*" : "application/pdf");
  return { mediaType, filename: part.type === "file" ? part.filename : undefined, base64, url };
}
