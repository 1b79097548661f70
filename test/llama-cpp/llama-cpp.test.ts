// The weights are random, so an answer fits its schema only if the server's grammar holds it to that schema.
import { chatCompletions, openai } from "restage";
import { beforeAll, describe, expect, test } from "vitest";
import { z } from "zod";
import { failure } from "../models/providers.js";
import { startLlamaCpp } from "./server.js";

let baseURL = "";
beforeAll(async () => {
  const server = await startLlamaCpp();
  baseURL = server.baseURL;
  return server.stop;
}, 600_000);

const chat = (stream) => chatCompletions("random", { baseURL, stream });
const responses = (mode = "stream") => openai("random", { baseURL, apiKey: "none", mode });
/** Token 2 ends an answer. It is made rare enough that no answer is empty. */
const hello = { userMessage: "Hello", providerOptions: { logit_bias: [[2, -2.5]], top_k: 0, top_p: 1, min_p: 0 } };

describe.each([
  ["chatCompletions", () => chat(false), false],
  ["chatCompletions with stream", () => chat(true), true],
  ["openai in mode stream", responses, true],
])("%s", (_, model, streams) => {
  test("gives text and its usage, and the chunks join to the text", async () => {
    const chunks = [];
    const { output, tokenUsage } = await model().respond({ ...hello, onTextDelta: (chunk) => chunks.push(chunk) });
    // Every character is a token, and so is the end.
    expect(tokenUsage).toMatchObject({ input: expect.any(Number), output: output.length + 1 });
    expect(chunks.length > 1).toBe(streams);
    expect(chunks.join("")).toBe(streams ? output : "");
  });

  test("answers a turn with a retrieved chunk, though the template needs roles to alternate", async () => {
    const messages = [
      { role: "assistant", content: "Welcome." },
      { role: "user", content: "<document>Returns take 30 days.</document>" },
    ];
    expect((await model().respond({ ...hello, systemPrompt: "Help.", messages })).output).not.toBe("");
  });

  test("a prompt that is too long is context_length", async () => {
    const error = await failure(model().respond({ userMessage: "a".repeat(5000) }));
    expect(error).toMatchObject({ code: "context_length", billed: false });
  });
});

test.each(
  Object.entries({
    date: z.iso.date(),
    datetime: z.iso.datetime(),
    time: z.iso.time(),
    email: z.email(),
    uuid: z.uuid(),
    ipv4: z.ipv4(),
    "a class escape": z.string().regex(/^\d{5}$/),
    "no anchors": z.string().regex(/[0-9]{5}/),
    "anchors in alternatives": z.string().regex(/^a\w$|^b\s\S$/),
    "escapes and a lazy repeat": z.string().regex(/^ab\.?\/-é{2}[\^\]-]+?(x|)$/),
    "a negated class": z.string().regex(/^[^,]{3},.{2}$/),
    startsWith: z.string().startsWith("ORD-"),
    endsWith: z.string().endsWith("."),
    includes: z.string().includes("@"),
    "high limits": z.object({ text: z.string().max(5000), list: z.array(z.boolean()).max(5000) }),
    "nested shapes": z.object({
      kind: z.enum(["a", "b"]),
      count: z.int().min(1).max(9),
      due: z.iso.date().optional(),
      pair: z.tuple([z.boolean(), z.null()]),
      flags: z.record(z.string().regex(/^\d\d$/), z.boolean()),
    }),
  }),
)("chatCompletions gets a valid answer for %s", async (_, field) => {
  const outputSchema = z.object({ field });
  for (const seed of [1, 2, 3, 4]) {
    const { output } = await chat(seed % 2 === 0).respond({
      userMessage: "Hi",
      outputSchema,
      providerOptions: { seed },
    });
    expect(outputSchema.safeParse(output).error).toBeUndefined();
  }
});

test("an answer that the limit cut off is an error", async () => {
  for (const stream of [false, true]) {
    expect((await failure(chat(stream).respond({ ...hello, maxOutputTokens: 2 }))).code).toBe("truncated");
  }
});

test("its Responses API ignores a schema and background mode, and both are errors", async () => {
  const outputSchema = z.object({ due: z.iso.date() });
  expect((await failure(responses().respond({ ...hello, outputSchema }))).code).toBe("schema_validation");
  expect((await failure(responses("background-stream").respond(hello))).code).toBe("background_unsupported");
});
