import { createHash } from "node:crypto";
import type { Response } from "openai/resources/responses/responses";
import { z } from "zod";

/** The state is stored once a round. Past this many characters the model is left to think again. */
const MOST_REASONING = 100_000;

const stateSchema = z.object({
  origin: z.string(),
  reasoning: z.array(z.string()),
  phase: z.literal("commentary").optional(),
});

type RoundState = z.infer<typeof stateSchema>;

/** Names a model at a server. Encrypted reasoning is an error anywhere else. */
export function originOf(baseURL: string, model: string): string {
  return createHash("sha256").update(`${baseURL} ${model}`).digest("base64url").slice(0, 12);
}

/** What the next round of a tool loop should be sent back, beyond the text and the calls. */
export function roundState({ output }: Response, origin: string): RoundState | undefined {
  const encrypted = output.flatMap((item) => (item.type === "reasoning" && item.encrypted_content) || []);
  const reasoning = encrypted.join("").length <= MOST_REASONING ? encrypted : [];
  const commented = output.some((item) => item.type === "message" && item.phase === "commentary");
  if (reasoning.length === 0 && !commented) return undefined;
  return { origin, reasoning, ...(commented && { phase: "commentary" }) };
}

/** A message's state, if this model wrote it. A fallback model is given the same transcript. */
export function ownState(providerState: unknown, origin: string): RoundState | undefined {
  const state = providerState === undefined ? undefined : stateSchema.safeParse(providerState).data;
  return state?.origin === origin ? state : undefined;
}
