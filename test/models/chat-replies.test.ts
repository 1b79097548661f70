// Replies in the shapes that servers' documentation and their users' reports give.
import OpenAI from "openai";
import { chatCompletions } from "restage";
import { expect, test } from "vitest";
import { z } from "zod";
import { chatServer, delta, outcomeOf, streamed, whole } from "./chat-server.js";

const text = (text) => ({ type: "text", text });
const thinking = (words) => ({ type: "thinking", thinking: [text(words)] });
const STOP = delta({}, "stop");
const TEAM = { outputSchema: z.object({ team: z.string() }) };

test.each([
  ["a list of parts", { content: [thinking("Hm."), text("Ye"), { type: "reference" }, text("s.")] }],
  ["reasoning_content", { content: "Yes.", reasoning_content: "Hm." }],
  ["two fields at once", { content: "Yes.", reasoning: "Hm.", reasoning_content: "Hm." }],
  ["reasoning_details", { content: "Yes.", reasoning_details: [{ type: "reasoning.summary", summary: "Hm." }] }],
  ["tags", { content: "<think>\nHm.\n</think>\n\nYes." }],
])("reasoning in %s is kept apart from the answer", async (_, message) => {
  expect(await outcomeOf(whole(message))).toMatchObject({ output: "Yes.", text: "Yes.", reasoning: "Hm." });
  const { output, reasoning, heard } = await outcomeOf(streamed(delta(message), STOP));
  expect([output, heard.text.join(""), reasoning, heard.reasoning.join("")]).toEqual(["Yes.", "Yes.", "Hm.", "Hm."]);
});

test("tags that are cut across chunks never reach the text", async () => {
  const chunks = ["<th", "ink>H", "m.</", "think", '>{"team":', '"billing"}'].map((content) => delta({ content }));
  expect(await outcomeOf(streamed(...chunks, STOP), TEAM)).toMatchObject({
    output: { team: "billing" },
    heard: { text: ['{"team":', '"billing"}'], reasoning: ["H", "m."] },
  });
});

test("reasoning whose opening tag was in the prompt is not part of the output", async () => {
  const content = 'Hm.\n</think>\n\n{"team":"billing"}';
  expect(await outcomeOf(whole({ content }))).toMatchObject({ output: '{"team":"billing"}', reasoning: "Hm." });
  expect(await outcomeOf(streamed(delta({ content }), STOP), TEAM)).toMatchObject({ output: { team: "billing" } });
});

test.each([
  [{ content: { text: "Yes." } }, /content/],
  [{ content: 4 }, /content/],
  [{ content: [text("See:"), { type: "image_url", image_url: {} }] }, /image_url/],
  [{ content: null, images: [{ type: "image_url" }] }, /images/],
  [{ content: "On it.", tool_calls: [{ id: "1", type: "custom", custom: { name: "f" } }] }, /tool_calls/],
])("%j is an error that says what was not understood", async (message, words) => {
  const expected = { code: "no_answer", billed: true, message: expect.stringMatching(words) };
  expect(await outcomeOf(whole(message))).toMatchObject(expected);
  expect(await outcomeOf(streamed(delta(message), STOP))).toMatchObject(expected);
});

test.each(["<html>Sign in</html>", {}, { choices: [] }, null])("a 200 with %j is no result", async (body) => {
  expect(await outcomeOf({ body })).toMatchObject({ code: "transient", message: expect.stringMatching(/base URL/) });
});

test.each([
  ["insufficient_system_resource", "transient"],
  ["repetition", "transient"],
  ["a_new_reason", "transient"],
  ["model_length", "truncated"],
  ["MAX_TOKENS", "truncated"],
  ["content_filter: PROHIBITED_CONTENT", "content_filter"],
  ["eos_token", undefined],
  ["end_turn", undefined],
])("the finish reason %s gives %s", async (finish_reason, code) => {
  const half = { content: "Half" };
  for (const reply of [whole(half, { finish_reason }), streamed(delta(half, finish_reason), STOP)]) {
    const outcome = await outcomeOf(reply);
    expect([outcome.code, outcome.text]).toEqual([code, "Half"]);
    if (code === "transient") expect(outcome.message).toContain(finish_reason);
  }
});

test("without a finish reason, a whole reply is accepted, and a stream only if it was counted and closed", async () => {
  const usage = { choices: [], usage: { prompt_tokens: 1, completion_tokens: 1 } };
  const four = delta({ content: "4" }, "");
  for (const reply of [
    whole({ content: "4" }, { finish_reason: "" }),
    { body: { choices: [{ message: { content: "4" } }] } },
    streamed(four, usage),
  ]) {
    expect((await outcomeOf(reply)).output).toBe("4");
  }
  for (const reply of [{ events: [four] }, { events: [four, usage] }, streamed(four), streamed(usage, four)]) {
    expect(await outcomeOf(reply)).toMatchObject({ code: "transient", text: "4" });
  }
});

test("a whole reply to a request for a stream is read, also through a wrapped client", async () => {
  const { model, baseURL } = await chatServer(whole({ content: "4" }));
  const client = new OpenAI({ baseURL, apiKey: "none" });
  client.chat.completions.create = client.chat.completions.create.bind(client.chat.completions);
  for (const asked of [model("qwen3", { stream: true }), chatCompletions("qwen3", { client, stream: true })]) {
    const chunks = [];
    const { output } = await asked.respond({ userMessage: "Hi", onTextDelta: (chunk) => chunks.push(chunk) });
    expect([output, chunks]).toEqual(["4", ["4"]]);
  }
});

test("a tracing library that wraps the client sees every chunk", async () => {
  const { baseURL } = await chatServer(streamed(delta({ content: "4" }), delta({ content: "2" }), STOP));
  const client = new OpenAI({ baseURL, apiKey: "none" });
  const create = client.chat.completions.create.bind(client.chat.completions);
  const traced = [];
  client.chat.completions.create = async (...args) => {
    const chunks = await create(...args);
    return (async function* () {
      for await (const chunk of chunks) {
        traced.push(chunk);
        yield chunk;
      }
    })();
  };
  const { output } = await chatCompletions("qwen3", { client, stream: true }).respond({ userMessage: "Hi" });
  expect([output, traced.length]).toEqual(["42", 3]);
});

const thought = (reasoning_tokens) => ({ completion_tokens_details: { reasoning_tokens } });
test.each([
  [
    { total_tokens: 312, ...thought(300) },
    { output: 302, reasoning: 300 },
  ],
  [{ total_tokens: 312 }, { output: 302, reasoning: 300 }],
  [thought(300), { output: 302, reasoning: 300 }],
  [{ total_tokens: 12, ...thought(1) }, { reasoning: 1 }],
  [{ num_cached_tokens: 8 }, { cacheRead: 8 }],
  [{ prompt_cache_hit_tokens: 8 }, { cacheRead: 8 }],
  [
    { total_tokens: 112, cache_read_input_tokens: 100 },
    { input: 110, cacheRead: 100 },
  ],
  [{ total_tokens: "12", prompt_tokens_details: [] }, {}],
])("10 tokens in and 2 out, with %j, are counted as billed", async (counts, expected) => {
  const usage = { prompt_tokens: 10, completion_tokens: 2, ...counts };
  for (const reply of [whole({ content: "4" }, { usage }), streamed(delta({ content: "4" }), STOP, { usage })]) {
    expect((await outcomeOf(reply)).tokenUsage).toEqual({ input: 10, output: 2, ...expected });
  }
});

test("sources are given once, wherever the server lists them, and only with a web address", async () => {
  const [a, b, c] = ["a", "b", "c"].map((title) => ({ url: `https://example.com/${title}`, title }));
  const listed = { citations: [b.url, "javascript:alert(1)"], search_results: [b] };
  const annotations = [{ type: "url_citation", url_citation: { ...a, start_index: 0 } }, { type: "file" }];
  const { citations, heard } = await outcomeOf(
    streamed(
      { ...delta({ content: "Yes.", annotations }), ...listed },
      { ...delta({ context: { citations: [c] } }, "stop"), ...listed },
    ),
  );
  expect(citations).toEqual([a, b, c]);
  expect(heard.citations).toEqual(citations);
});

test("what a listener throws is not taken for the server's fault", async () => {
  const { model } = await chatServer(streamed(delta({ content: "4" }), STOP));
  const mine = new RangeError("Mine.");
  const onTextDelta = () => {
    throw mine;
  };
  await expect(model().respond({ userMessage: "Hi", onTextDelta })).rejects.toBe(mine);
});

test("an error with nothing in it, as gateways put beside an answer, is none", async () => {
  const error = { message: "", type: "", code: null };
  expect((await outcomeOf(whole({ content: "4" }, { error }))).output).toBe("4");
});

test("whole messages in a stream add only what is new, and are an error if they disagree", async () => {
  const message = (content) => ({ choices: [{ message: { content } }] });
  const repeated = await outcomeOf(streamed(delta({ content: "4" }), message("4"), message("42"), STOP));
  expect([repeated.output, repeated.heard.text]).toEqual(["42", ["4", "2"]]);
  expect((await outcomeOf(streamed(message("4"), message("2"), STOP))).code).toBe("no_answer");
  expect((await outcomeOf({ events: [message("4"), message("42")] })).code).toBe("transient");
});

const pay = (run) => ({ tools: [{ type: "function", name: "pay", description: "", input: z.object({}), run }] });

test("a call that a reply holds twice under one id is run once", async () => {
  const call = { id: "call_1", type: "function", function: { name: "pay", arguments: "{}" } };
  let runs = 0;
  const { sent } = await outcomeOf(
    [whole({ tool_calls: [call, call] }), whole({ content: "Paid." })],
    pay(() => ++runs),
  );
  expect([runs, sent[1].messages.at(-2).tool_calls.length]).toEqual([1, 1]);
});

test.each([
  ["white space after its reasoning", whole({ content: "\n\n", reasoning_content: "Hm." }), "no_answer"],
  ["calls that are announced and missing", whole({ content: "Paying." }, { finish_reason: "tool_calls" }), "transient"],
  [
    "Groq's error beside a stop",
    streamed(delta({ content: "Ha" }), { ...STOP, x_groq: { error: "over_capacity" } }),
    "transient",
  ],
  [
    "only the upstream's finish reason",
    { body: { choices: [{ message: { content: "Ha" }, native_finish_reason: "MAX_TOKENS" }] } },
    "truncated",
  ],
])("a reply with %s is no answer", async (_, reply, code) => {
  expect(
    (
      await outcomeOf(
        reply,
        pay(() => 1),
      )
    ).code,
  ).toBe(code);
});

test("a stream has ended at [DONE], even if its connection stays open", async () => {
  const reply = { ...streamed(delta({ content: "Yes." }), STOP), staysOpen: true };
  expect((await outcomeOf(reply, { signal: AbortSignal.timeout(10_000) })).output).toBe("Yes.");
});

test("the wait that Gemini gives in its error's body is kept", async () => {
  const body = [
    { error: { code: 429, message: "Slow down.", details: [{ "@type": "RetryInfo", retryDelay: "34s" }] } },
  ];
  expect(await outcomeOf({ status: 429, body })).toMatchObject({ retryAfterMs: 34_000 });
});
