import { z } from "zod";
import type { Citation } from "../../protocol/transcript.js";
import { lenient } from "../fault.js";

const words = z.string().nullish();
const anything = z.unknown().optional();

const thoughts = z.union([z.string(), z.array(z.looseObject({ text: words }))]);

/** A part of any other type may be the answer, or some of it, so it is not passed over. */
const part = z.discriminatedUnion("type", [
  z.object({ type: z.enum(["text", "output_text"]), text: z.string() }),
  z.object({ type: z.literal("refusal"), refusal: z.string() }),
  z.looseObject({
    type: z.enum(["thinking", "redacted_thinking", "reasoning"]),
    thinking: thoughts.nullish(),
    text: words,
    summary: thoughts.nullish(),
  }),
  z.object({ type: z.literal("reference") }),
]);

const callPiece = z.looseObject({
  index: z.number().nullish(),
  id: words,
  type: z.enum(["function", ""]).nullish(),
  function: z.object({ name: words, arguments: z.union([words, z.record(z.string(), z.unknown())]) }).nullish(),
});

const turn = z.looseObject({
  content: z.union([z.string(), z.array(part)]).nullish(),
  refusal: words,
  tool_calls: z.array(callPiece).nullish(),
  images: z.array(z.never()).nullish(),
});

/** A whole completion, or one chunk of a stream. Counts and sources are read apart, and never spoil an answer. */
const replyShape = z.object({
  choices: z
    .array(
      z.object({
        index: z.number().nullish(),
        message: turn.nullish(),
        delta: turn.nullish(),
        finish_reason: words,
        native_finish_reason: lenient(words),
        error: anything,
      }),
    )
    .nullish(),
  usage: anything,
  search_results: anything,
  citations: anything,
});

export type Reply = z.infer<typeof replyShape>;
export type Turn = z.infer<typeof turn>;
export type Part = z.infer<typeof part>;
export type CallPiece = z.infer<typeof callPiece>;

let compiled: typeof replyShape | undefined;

/** Every chunk is checked, so the check is compiled, at first use. */
export function checkReply(body: unknown): z.ZodSafeParseResult<Reply> {
  compiled ??= z.compile(replyShape);
  return compiled.safeParse(body);
}

/** Says where a reply departs from its shape. The value itself is left out, since it may be large. */
export function describeMisfit({ issues: [issue] }: z.ZodError, reply: unknown): string {
  const path = issue?.path ?? [];
  const value = path.reduce<unknown>((parent, key) => Object(parent)[key], reply);
  const types = new Set([value].flat().map((item) => Object(item).type ?? (item === null ? "null" : typeof item)));
  const kinds = [...types].filter((type) => typeof type === "string").join(", ");
  return `${path.join(".") || "it"} holds ${kinds || "something else"}`;
}

/** Servers show reasoning in one of these fields, and some in two at once. */
export function reasoningIn({ reasoning_content, reasoning, reasoning_text, reasoning_details }: Turn): string {
  for (const shown of [reasoning_content, reasoning, reasoning_text]) {
    if (shown && typeof shown === "string") return shown;
  }
  return Array.isArray(reasoning_details) ? thoughtsIn(reasoning_details) : "";
}

/** The readable words in blocks of reasoning, at any depth. Sealed blocks have none. */
export function thoughtsIn(block: unknown): string {
  if (typeof block === "string") return block;
  if (Array.isArray(block)) return block.map(thoughtsIn).join("");
  const { thinking, text, summary } = Object(block);
  return thinking || text || summary ? thoughtsIn(thinking || text || summary) : "";
}

const name = lenient(z.string());
const source = z.union([
  z.string().transform((url) => ({ url })),
  z.object({ url_citation: z.object({ url: z.string(), title: name }) }).transform((note) => note.url_citation),
  z
    .object({ url: name, title: name, filepath: name })
    .transform(({ filepath, ...page }) => ({ ...page, filename: filepath })),
]);

/** OpenAI and OpenRouter annotate the message, Perplexity and xAI list sources beside it, and Azure gives a context. */
export function citationsIn(reply: Reply, { annotations, context }: Turn): Citation[] {
  if (!(annotations || context || reply.search_results || reply.citations)) return [];
  return [annotations, reply.search_results, reply.citations, Object(context).citations]
    .flatMap((list) => (Array.isArray(list) ? list : []))
    .flatMap((entry) => source.safeParse(entry).data ?? []);
}
