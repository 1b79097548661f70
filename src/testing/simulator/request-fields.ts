import { z } from "zod";
import type { JsonSchema } from "./strict-mode.js";

const name = z.string().regex(/^[\w-]{1,64}$/, "use 1 to 64 letters, digits, underscores and hyphens");
const jsonSchema = z.custom<JsonSchema>((value) => typeof value === "object" && value !== null, "expected an object");

export const functionFields = { name, parameters: jsonSchema.nullish(), strict: z.boolean().nullish() };

export const schemaFormatFields = { name, schema: jsonSchema, strict: z.boolean().nullish() };

export const plainFormat = z.object({ type: z.enum(["text", "json_object"]) });

export const toolChoiceMode = z.enum(["auto", "none", "required"]);

export const role = z
  .enum(["system", "developer", "user", "assistant"])
  .transform((given) => (given === "developer" ? "system" : given));

/** How long a file may be kept: from an hour to 30 days. */
export const lifeSeconds = z.int().min(3_600).max(2_592_000);

/** The fields that Responses and Chat Completions have in common. */
export const sharedFields = {
  model: z.string().min(1),
  stream: z.boolean().nullish(),
  metadata: z
    .record(z.string(), z.string().max(512))
    .refine((pairs) => Object.keys(pairs).length <= 16, "at most 16 pairs are allowed")
    .refine((pairs) => Object.keys(pairs).every((key) => key.length <= 64), "a key has at most 64 characters")
    .nullish(),
  prompt_cache_key: z.string().max(64).nullish(),
  prompt_cache_options: z.looseObject({ mode: z.enum(["implicit", "explicit"]).optional() }).nullish(),
};
