// Servers attach fields of their own to a turn and its calls, such as reasoning and signatures, and refuse the next round
// without them. They are kept whatever their names, and go back only to the model and server that made them.
import { z } from "zod";

type Json = Record<string, unknown>;

/** Restage writes these itself, or they describe the reply, and a strict server refuses them in a request. */
const NOT_ATTACHED = new Set(
  `role content refusal tool_calls function_call id index type function name
   annotations context citations audio images channel executed_tools token_id token_ids`.split(/\s+/),
);

/** The fields whose text a stream sends in pieces. Of any other, the last value counts. */
const PIECEMEAL = /^(reasoning(_content|_text)?|thinking|text|summary)$/;

const json = z.record(z.string(), z.unknown());
const stateShape = z.object({
  origin: z.string(),
  fields: json,
  /** What was attached to each call, with the call's id. */
  calls: z.array(json),
  /** What stood in the content before the text: reasoning in tags, or parts. */
  lead: z.union([z.string(), z.array(z.unknown())]),
});

export type TurnState = z.infer<typeof stateShape>;

/** A message's state, if this model wrote it. A fallback model is given the same transcript. */
export function ownTurn(providerState: unknown, origin: string): TurnState | undefined {
  const state = providerState === undefined ? undefined : stateShape.safeParse(providerState).data;
  return state?.origin === origin ? state : undefined;
}

export function isObject(value: unknown): value is Json {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** Adds to `kept` what the server attached to a turn or a call, or to a stream's piece of one. */
export function keepAttached(kept: Json, piece: Json, isWhole: boolean): void {
  for (const field in piece) {
    if (NOT_ATTACHED.has(field) || piece[field] === null) continue;
    if (isWhole) kept[field] = piece[field];
    else addField(kept, field, piece[field]);
  }
}

/** Adds a stream's blocks to a list. A signature is valid only for its whole block, so pieces of one are joined. */
export function addBlocks(blocks: unknown[], pieces: unknown[]): void {
  for (const piece of pieces) {
    const last = blocks.at(-1);
    if (!isObject(last) || !isObject(piece) || !continues(last, piece)) blocks.push(piece);
    else for (const field in piece) addField(last, field, piece[field]);
  }
}

function continues(block: Json, piece: Json): boolean {
  const hasWords = (json: Json) => Object.keys(json).some((field) => PIECEMEAL.test(field) && json[field]);
  const differs = (field: string) => block[field] != null && piece[field] != null && block[field] !== piece[field];
  if (["type", "index", "id"].some(differs) || block.data || piece.data) return false;
  return hasWords(piece) ? !block.signature : Boolean(piece.signature) || hasWords(block);
}

function addField(kept: Json, field: string, value: unknown): void {
  if (field === "__proto__") return;
  const before = Object.hasOwn(kept, field) ? kept[field] : undefined;
  if (Array.isArray(value)) {
    const blocks = Array.isArray(before) ? before : [];
    addBlocks(blocks, value);
    kept[field] = blocks;
  } else if (isObject(before) && isObject(value)) {
    for (const inner in value) addField(before, inner, value[inner]);
  } else if (typeof before === "string" && typeof value === "string" && PIECEMEAL.test(field)) {
    kept[field] = before + value;
  } else if (before === undefined || (value !== null && value !== "")) {
    kept[field] = value;
  }
}
