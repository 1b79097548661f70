import { z } from "zod";
import { parseBody } from "./api-error.js";
import { Dice } from "./dice.js";
import type { Exchange } from "./exchange.js";
import { tokensIn } from "./ledger.js";
import type { Provider } from "./provider.js";

const inputText = z.string().min(1);

const embeddingsBody = z.object({
  model: z.string().min(1),
  input: z.union([inputText, z.array(inputText).min(1).max(2048)]),
  dimensions: z.int().min(1).max(3072).optional(),
  encoding_format: z.enum(["float", "base64"]).optional(),
});

/** Each word touches several coordinates, so two words that collide in one stay far apart. */
const COORDINATES_PER_WORD = 8;

/** A unit vector of the text's words: the cosine of two texts is about the share of words that they have in common. */
function embed(text: string, dimensions: number): Float32Array {
  const vector = new Float32Array(dimensions);
  for (const word of new Set(text.toLowerCase().match(/[\p{L}\p{N}]+/gu) ?? [text])) {
    const dice = new Dice(word);
    for (let i = 0; i < COORDINATES_PER_WORD; i++) {
      const at = dice.between(0, dimensions - 1);
      vector[at] = (vector[at] ?? 0) + dice.pick([-1, 1]);
    }
  }
  const length = Math.hypot(...vector);
  return length === 0 ? vector.fill(1, 0, 1) : vector.map((value) => value / length);
}

export async function createEmbeddings(_provider: Provider, exchange: Exchange): Promise<void> {
  await exchange.readBody();
  const { model, input, dimensions, encoding_format } = parseBody(embeddingsBody, exchange.body);
  const texts = [input].flat();
  const data = texts.map((text, index) => {
    const vector = embed(text, dimensions ?? (model.endsWith("-large") ? 3072 : 1536));
    const embedding = encoding_format === "base64" ? Buffer.from(vector.buffer).toString("base64") : [...vector];
    return { object: "embedding", index, embedding };
  });
  const tokens = texts.reduce((sum, text) => sum + tokensIn(text.length), 0);
  exchange.json({ object: "list", model, data, usage: { prompt_tokens: tokens, total_tokens: tokens } });
}
