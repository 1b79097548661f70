import type { ChatInput, ChatMessage, ChatStage } from "../../src/chat/index.js";
import { applyPatch } from "../../src/chat/patch.js";
import { promptOf } from "../../src/chat/prompt.js";
import { chatRequestSchema } from "../../src/chat/request.js";
import { runStage } from "../../src/chat/run-stage.js";

export const count = (text: string) => text.length / 4;

export const requestOf = (input: Partial<ChatInput>) => chatRequestSchema.parse({ query: "Well?", ...input });

/** Runs one stage as a pipeline does, through its patch, but with no server. */
export async function through(stage: ChatStage, input: Partial<ChatInput>, signal = new AbortController().signal) {
  const before = requestOf(input);
  const warnings: string[] = [];
  const warn = (code: string, message: string) => void warnings.push(`${code}: ${message}`);
  const patch = await runStage(stage, before, { pipelineId: "test", signal, tags: {}, idempotencyKey: "key", warn });
  const request = applyPatch(before, JSON.parse(JSON.stringify(patch)));
  const prompt = promptOf(request);
  return { ...request, patch, warnings, prompt, tokens: count(prompt.map(({ content }) => content).join("")) };
}

export function conversation(exchanges: number, characters = 400): ChatMessage[] {
  return Array.from({ length: exchanges }).flatMap((_, turn) => [
    { role: "user", content: `Question ${turn}: `.padEnd(characters, "why is that so ") },
    { role: "assistant", content: `Answer ${turn}: `.padEnd(characters, "because it is ") },
  ]);
}
