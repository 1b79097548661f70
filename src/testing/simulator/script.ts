import { randomBytes } from "node:crypto";
import { clip } from "../../protocol/text.js";
import type { Prompt } from "./conversation.js";
import { Dice } from "./dice.js";
import { CHARS_PER_TOKEN } from "./ledger.js";
import { prose } from "./prose.js";
import type { Reply } from "./reply.js";
import { sampleValue } from "./sample-value.js";

/** One output item, as the model will write it. */
export interface Part {
  kind: "reasoning" | "commentary" | "answer" | "refusal" | "call";
  chunks: string[];
  call?: { id: string; name: string };
  /** For reasoning: how many chunks each part of its summary has. */
  sections?: number[];
  citations?: Reply["citations"];
}

/** Everything that the model will say, settled before it starts. */
export interface Script {
  parts: Part[];
  /** Why the last part is cut off. */
  incomplete?: string;
}

export function newId(prefix: string): string {
  return prefix + randomBytes(16).toString("hex");
}

/** Words with the space before them. Long runs are split, but never inside a code point. */
function toChunks(text: string): string[] {
  return text.match(/\s?\S{1,16}|\s+/gu) ?? [];
}

function firstCharacters(chunks: string[], limit: number): string[] {
  const kept: string[] = [];
  let room = limit;
  for (const chunk of chunks) {
    const piece = chunk.length <= room ? chunk : clip(chunk, room);
    if (piece) kept.push(piece);
    room -= chunk.length;
    if (room <= 0) break;
  }
  return kept;
}

function defaultContent(prompt: Prompt): Reply {
  const { segments, tools, toolChoice, format } = prompt;
  const dice = new Dice([prompt.model, ...segments.map(({ text }) => text)].join("\n"));
  const tool = typeof toolChoice === "object" ? tools.find(({ name }) => name === toolChoice.name) : tools[0];
  const wantsTool = toolChoice === "auto" ? !segments.some(({ role }) => role === "result") : toolChoice !== "none";
  if (tool && wantsTool) {
    return { toolCalls: [{ name: tool.name, arguments: sampleValue({ type: "object", ...tool.parameters }, dice) }] };
  }
  if (format?.schema) return { json: sampleValue(format.schema, dice) };
  return format?.type === "json_object" ? { json: { answer: prose(dice) } } : { text: prose(dice) };
}

function contentParts({ text, chunks, json, refusal, toolCalls = [] }: Reply): Part[] {
  const parts: Part[] = [];
  const answer = json === undefined ? text : JSON.stringify(json);
  if (chunks || answer !== undefined) parts.push({ kind: "answer", chunks: chunks ?? toChunks(answer ?? "") });
  if (refusal !== undefined) parts.push({ kind: "refusal", chunks: toChunks(refusal) });
  for (const { name, arguments: given = {} } of toolCalls) {
    const written = typeof given === "string" ? given : JSON.stringify(given);
    parts.push({ kind: "call", call: { id: newId("call_"), name }, chunks: toChunks(written) });
  }
  return parts;
}

function leadParts({ reasoning, commentary }: Reply): Part[] {
  const parts: Part[] = [];
  if (reasoning !== undefined) {
    const sections = [reasoning].flat().filter(Boolean).map(toChunks);
    parts.push({ kind: "reasoning", chunks: sections.flat(), sections: sections.map(({ length }) => length) });
  }
  if (commentary !== undefined) parts.push({ kind: "commentary", chunks: toChunks(commentary) });
  return parts;
}

function endsInOwnWords({ text, chunks, refusal, toolCalls }: Reply): boolean {
  const lastCall = toolCalls?.at(-1);
  return lastCall ? typeof lastCall.arguments === "string" : (text ?? chunks ?? refusal) !== undefined;
}

function withinLimit(script: Script, maxOutputTokens: number): Script {
  let room = maxOutputTokens * CHARS_PER_TOKEN;
  for (const [index, part] of script.parts.entries()) {
    const length = part.chunks.join("").length;
    if (length > room) {
      const cut = room > 0 ? [{ ...part, chunks: firstCharacters(part.chunks, room) }] : [];
      return { parts: [...script.parts.slice(0, index), ...cut], incomplete: "max_output_tokens" };
    }
    room -= length;
  }
  return script;
}

export function writeScript(reply: Reply, prompt: Prompt): Script {
  const { incomplete } = reply;
  const lead = leadParts(reply);
  let content = contentParts(reply);
  const endsInLead = incomplete !== undefined && lead.length > 0;
  if (content.length === 0 && !endsInLead) content = contentParts(defaultContent(prompt));
  for (const part of content) if (part.kind === "answer") part.citations = reply.citations;
  const last = content.at(-1);
  if (incomplete && last && !endsInOwnWords(reply)) {
    last.chunks = firstCharacters(last.chunks, Math.ceil(last.chunks.join("").length / 2));
  }
  return withinLimit({ parts: [...lead, ...content], incomplete }, prompt.maxOutputTokens ?? Infinity);
}
