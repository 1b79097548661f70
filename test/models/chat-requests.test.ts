import { expect, test } from "vitest";
import { z } from "zod";
import { chatServer, delta, outcomeOf, streamed, whole } from "./chat-server.js";

const stock = { type: "function", name: "stock", description: "Counts.", input: z.object({ sku: z.string() }) };
const tools = [{ ...stock, run: ({ sku }) => `3 of ${sku}` }];
const call = (id, written = '{"sku":"a"}') => ({
  id,
  type: "function",
  function: { name: "stock", arguments: written },
});
const ANSWER = whole({ content: "Three." });
const SIGNED = { extra_content: { google: { thought_signature: "c2ln" } } };
const [user, assistant] = ["user", "assistant"].map((role) => (content) => ({ role, content }));

test.each([
  { reasoning_content: "Hm." },
  { reasoning_content: "" },
  { reasoning: "Hm.", reasoning_details: [{ type: "reasoning.encrypted", data: "x", index: 0 }] },
  { a_new_field: { token: "x" } },
  { tool_calls: [{ ...call("1"), ...SIGNED }, call("2")] },
  { content: "<think>\nHm.\n</think>\n\nLooking." },
  { content: [{ type: "thinking", thinking: [{ type: "text", text: "Hm." }] }] },
])("a turn with %j goes back as it came", async (attached) => {
  const turn = { role: "assistant", content: null, tool_calls: [call("1")], ...attached };
  const first = whole({ ...turn, refusal: null, annotations: [], audio: null, unset: null });
  const { output, sent } = await outcomeOf([first, ANSWER], { tools });
  expect([output, sent[1].messages[1]]).toEqual(["Three.", turn]);
});

test("what a stream attaches in pieces goes back whole", async () => {
  const detail = (fields) => ({ reasoning_details: [{ type: "reasoning.text", format: "v1", index: 0, ...fields }] });
  const sealed = ["x", "y"].map((data) => ({ type: "reasoning.encrypted", data, index: 0 }));
  const first = streamed(
    delta({ reasoning: "H", channel: "analysis", ...detail({ text: "H", signature: "" }) }),
    delta({ reasoning: "m.", channel: "analysis", ...detail({ text: "m." }) }),
    delta({ reasoning: null, ...detail({ signature: "c2ln" }) }),
    delta(detail({ text: "More." })),
    ...sealed.map((block) => delta({ reasoning_details: [block] })),
    delta({ tool_calls: [{ index: 0, ...call("1", '{"sku"') }] }),
    delta({ tool_calls: [{ index: 0, function: { arguments: ':"a"}' }, ...SIGNED }] }, "tool_calls"),
  );
  const { sent } = await outcomeOf([first, streamed(delta({ content: "Three." }, "stop"))], { tools });
  const blocks = [detail({ text: "Hm.", signature: "c2ln" }), detail({ text: "More." })];
  expect(sent[1].messages[1]).toEqual({
    ...assistant(null),
    reasoning: "Hm.",
    reasoning_details: [...blocks.flatMap((block) => block.reasoning_details), ...sealed],
    tool_calls: [{ ...call("1"), ...SIGNED }],
  });
});

test("what was attached goes to no other server or model", async () => {
  const first = whole({ reasoning_content: "Hm.", tool_calls: [{ ...call("1"), ...SIGNED }] });
  const [maker, other] = [await chatServer(first), await chatServer(ANSWER)];
  const { toolCalls, providerState } = await maker.model().respond({ userMessage: "Hi", tools: [stock] });
  const result = { role: "tool", toolCallId: "1", name: "stock", content: "3" };
  const messages = [user("Hi"), { ...assistant(""), toolCalls, providerState }, result];
  for (const model of [maker.model(), maker.model("llama"), other.model()]) {
    await model.respond({ messages, tools: [stock] });
  }
  const carried = [...maker.sent.slice(1), ...other.sent].map((body) => JSON.stringify(body).match(/Hm\.|c2ln/g));
  expect(carried).toEqual([["Hm.", "c2ln"], null, null]);
});

test.each([
  [
    "whole, with one index and one id",
    whole({ tool_calls: ['{"sku":"a"}', '{"sku": "a"}'].map((written) => ({ index: 0, ...call("null", written) })) }),
  ],
  ["whole, with objects for arguments", whole({ tool_calls: ["1", "2"].map((id) => call(id, { sku: "a" })) })],
  ["streamed, with no index or id", streamed(...[null, "stop"].map((end) => delta({ tool_calls: [call("")] }, end)))],
  [
    "streamed, with one index",
    streamed(
      delta({ tool_calls: [{ index: 0, ...call("1", "{") }] }),
      delta({ tool_calls: [{ index: 0, id: "1", function: { name: "", arguments: '"sku":"a"}' } }] }),
      delta({ tool_calls: [{ index: 0, ...call("2", "{") }] }),
      delta({ tool_calls: [{ index: 0, function: { arguments: '"sku":"a"}' } }] }, "tool_calls"),
    ),
  ],
])("two calls are told apart: %s", async (_, reply) => {
  const { toolCalls } = await outcomeOf(reply, { tools: [stock] });
  expect(toolCalls).toMatchObject([1, 2].map(() => call("").function));
  expect(toolCalls[0].id).not.toBe(toolCalls[1].id);
});

test.each(['{"sku":"5" pipe"}', '"a"', "[1]"])("after the arguments %s, the model can try again", async (written) => {
  const replies = [whole({ tool_calls: [call("1", written)] }), whole({ tool_calls: [call("2")] }), ANSWER];
  const { output, sent } = await outcomeOf(replies, { tools });
  const [, echoed, told, , result] = sent[2].messages;
  expect(JSON.parse(echoed.tool_calls[0].function.arguments).constructor).toBe(Object);
  expect([told.content, result.content, output]).toEqual([expect.stringMatching(/arguments/), "3 of a", "Three."]);
});

test("the images and files of a round's tools follow its results, in one user message", async () => {
  const { model, sent } = await chatServer(ANSWER);
  const [image, file] = ["data:image/png;base64,AA==", "data:application/pdf;base64,AA=="];
  const result = (toolCallId, attachment) => ({
    role: "tool",
    toolCallId,
    name: "stock",
    content: "",
    attachments: [attachment],
  });
  const messages = [
    user("Hi"),
    { ...assistant(""), toolCalls: ["1", "2"].map((id) => ({ id, ...call(id).function })) },
    result("1", { type: "image", url: image }),
    result("2", { type: "file", url: file, filename: "a.pdf" }),
  ];
  for (const name of ["gpt-4o", "mistral-large"]) await model(name).respond({ messages, tools });
  expect(sent.map((body) => body.messages.map(({ role }) => role).join(" "))).toEqual([
    "user assistant tool tool user",
    "user assistant tool tool assistant user",
  ]);
  expect(sent[0].messages.at(-1).content).toEqual([
    { type: "text", text: expect.stringMatching(/"stock".*1/) },
    { type: "image_url", image_url: { url: image } },
    { type: "text", text: expect.stringMatching(/"stock".*2/) },
    { type: "file", file: { file_data: file, filename: "a.pdf" } },
  ]);
});

test("roles alternate, except for OpenAI's models, which take any order", async () => {
  const { model, sent } = await chatServer(ANSWER);
  const messages = [assistant("Welcome."), assistant("Ask."), user("A chunk."), assistant(""), user("A question.")];
  for (const name of ["gemma3", "gpt-4o"]) await model(name).respond({ messages });
  expect(sent.map((body) => body.messages)).toEqual([
    [user(expect.any(String)), assistant("Welcome.\n\nAsk."), user("A chunk.\n\nA question.")],
    messages,
  ]);
});

test.each([
  ["json_object", { type: "json_object" }],
  ["prompt", undefined],
])("with structuredOutput %s, the schema is in the prompt", async (structuredOutput, format) => {
  const { model, sent } = await chatServer(whole({ content: '{"team":"tech"}' }));
  const request = { systemPrompt: "Sort.", userMessage: "Hi", outputSchema: z.object({ team: z.string() }) };
  expect((await model("deepseek-chat", { structuredOutput }).respond(request)).output).toEqual({ team: "tech" });
  expect(sent[0].response_format).toEqual(format);
  expect(sent[0].messages[0].content).toMatch(/^Sort\..*JSON.*"team"/s);
});

test.each([
  ["prod-o3-mini", undefined, "max_completion_tokens"],
  ["eu_GPT5", undefined, "max_completion_tokens"],
  ["marco-o1", undefined, "max_tokens"],
  ["gpt-oss-20b", undefined, "max_tokens"],
  ["support", "max_completion_tokens", "max_completion_tokens"],
  ["gpt-4o", "max_tokens", "max_tokens"],
])("%s with maxTokensField %s is sent %s", async (name, maxTokensField, field) => {
  const { model, sent } = await chatServer(ANSWER);
  await model(name, { maxTokensField }).respond({ userMessage: "Hi", maxOutputTokens: 9 });
  expect(Object.entries(sent[0]).filter(([key]) => key.startsWith("max_"))).toEqual([[field, 9]]);
});

test.each([
  ["This response_format type is unavailable now", 'structuredOutput: "json_object"'],
  ["'max_tokens' is not supported. Use 'max_completion_tokens' instead.", 'maxTokensField: "max_completion_tokens"'],
])("the refusal %j names the setting to change", async (message, setting) => {
  const request = { outputSchema: z.object({}), maxOutputTokens: 9 };
  expect((await outcomeOf({ status: 400, body: { error: { message } } }, request)).message).toContain(setting);
});

test("an unknown setting is refused when the model is made", async () => {
  const { model } = await chatServer(ANSWER);
  expect(() => model("qwen3", { structuredOutput: "json" })).toThrow(/structuredOutput.*"json_object"/);
  expect(() => model("qwen3", { maxTokensField: "max" })).toThrow(/maxTokensField/);
});
