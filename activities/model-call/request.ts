import type { LlmRequest } from "../../src/models/model.js";
import type { LlmDefinition } from "../../src/pipeline/definition.js";
import type { Prompts } from "../../src/protocol/events.js";
import type { StepInput } from "../../src/protocol/steps.js";
import type { ContentPart, Message } from "../../src/protocol/transcript.js";
import { Setback } from "../execution/attempt-failure.js";

/** A round's request, before any suffix. */
export interface Draft {
  /** What events show of it. */
  prompts: Prompts;
  withSuffix(suffix: string): LlmRequest<unknown>;
  /** All that decides the answer, as JSON. */
  identity: unknown;
}

/** Holds the latest errors only, so that it never piles up. */
export function retrySuffix(feedback: string | undefined): string {
  if (feedback === undefined) return "";
  return `\n\nYour last answer failed validation: ${feedback}\nAnswer again in full, with that corrected.`;
}

function textOf(content: string | ContentPart[]): string {
  if (typeof content === "string") return content;
  return content.map((part) => (part.type === "text" ? part.text : `[${part.type}]`)).join("\n");
}

function append(content: string | ContentPart[], suffix: string): string | ContentPart[] {
  if (typeof content === "string") return content + suffix;
  return suffix ? [...content, { type: "text", text: suffix }] : content;
}

export async function draftRequest(
  stage: LlmDefinition,
  { needs, reports, transcript = [] }: StepInput,
): Promise<Draft> {
  const systemPrompt = await stage.system?.(needs);
  const conversation: Message[] = [...((await stage.messages?.(needs)) ?? [])];
  const prompt = await stage.prompt?.(needs);
  if (typeof prompt === "string" || Array.isArray(prompt)) conversation.push({ role: "user", content: prompt });
  else if (stage.prompt)
    throw new Setback("invalid_request", `"prompt" must return text or parts, not ${typeof prompt}.`);

  const last = conversation.findLast((message) => message.role === "user");
  const system = conversation.filter((message) => message.role === "system").map(({ content }) => content);
  const previousResponseId = stage.previousResponse && reports[stage.previousResponse]?.responseId;
  if (stage.previousResponse && !previousResponseId) {
    const { model } = reports[stage.previousResponse] ?? {};
    throw new Setback(
      "invalid_request",
      `"previousResponse" has nothing to continue: model "${model}" gave no response id.`,
    );
  }
  const common: LlmRequest<unknown> = {
    ...stage.settings,
    systemPrompt,
    outputSchema: stage.output,
    previousResponseId,
    cacheKey: stage.cacheKey?.(needs),
    // Without `run` the model hands its calls back, and each becomes an activity.
    tools: [
      ...stage.tools.map(({ type, name, description, input }) => ({ type, name, description, input })),
      ...stage.hostedTools,
    ],
  };

  return {
    prompts: { system: [systemPrompt ?? [], system].flat().join("\n\n"), user: textOf(last?.content ?? "") },
    identity: [systemPrompt, conversation, transcript, previousResponseId],
    withSuffix(suffix) {
      if (typeof prompt === "string" && transcript.length === 0) {
        return { ...common, messages: conversation.slice(0, -1), userMessage: prompt + suffix };
      }
      const messages = conversation.map((message) =>
        last && message === last ? { ...last, content: append(last.content, suffix) } : message,
      );
      if (!last && suffix) messages.push({ role: "user", content: suffix });
      return { ...common, messages: [...messages, ...transcript] };
    },
  };
}
