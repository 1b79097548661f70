import * as fc from "fast-check";
import { expect, test } from "vitest";
import { ask, collect, deltas, outline, simulatedOpenai } from "./simulated-openai.js";

const parameters = {
  type: "object",
  properties: { id: { type: "integer" } },
  required: ["id"],
  additionalProperties: false,
};
const tools = [{ type: "function", name: "lookup", strict: true, parameters }];

test("the default answer depends on the request alone, and settings are echoed", async () => {
  const { openai } = await simulatedOpenai();
  const settings = { instructions: "Be brief.", metadata: { run: "1" }, tools, tool_choice: "none" };
  const first = await openai.responses.create({ ...ask, ...settings });
  expect(first).toMatchObject({ ...settings, text: { format: { type: "text" } } });
  expect((await openai.responses.create({ ...ask, ...settings })).output_text).toBe(first.output_text);
  expect((await openai.responses.create(ask)).output_text).not.toBe(first.output_text);
});

test("by default the first tool is called once, and a chain inherits the conversation but no settings", async () => {
  const { sim, openai } = await simulatedOpenai();
  const first = await openai.responses.create({ ...ask, instructions: "Be brief.", tools });
  const [call] = first.output;
  expect(JSON.parse(call.arguments)).toEqual({ id: expect.any(Number) });
  const chained = { model: ask.model, tools, previous_response_id: first.id };
  await expect(openai.responses.create({ ...chained, input: "Well?" })).rejects.toThrow(/No tool output/);
  const input = [{ type: "function_call_output", call_id: call.call_id, output: "shipped" }];
  expect((await openai.responses.create({ ...chained, input })).output).toMatchObject([{ phase: "final_answer" }]);
  expect(sim.ledger.map(({ request }) => request)).toMatchObject([
    { system: "Be brief.", round: 1, tools: ["lookup"], toolResults: [] },
    {
      system: "",
      user: ask.input,
      round: 2,
      toolResults: [{ callId: call.call_id, name: "lookup", output: "shipped" }],
    },
  ]);
});

test("the SDK's stream helper follows reasoning, commentary and parallel calls", async () => {
  const toolCalls = [1, 2].map((id) => ({ name: "lookup", arguments: { id } }));
  const { sim, openai } = await simulatedOpenai({
    reply: { reasoning: "Two orders.", commentary: "Looking.", toolCalls },
  });
  const response = await openai.responses.stream({ ...ask, tools }).finalResponse();
  expect(response.output).toMatchObject([
    { type: "reasoning", summary: [{ text: "Two orders." }] },
    { phase: "commentary", content: [{ text: "Looking." }] },
    { arguments: '{"id":1}' },
    { arguments: '{"id":2}' },
  ]);
  expect(response.usage).toMatchObject({ output_tokens: 9, output_tokens_details: { reasoning_tokens: 3 } });
  expect(sim.ledger[0].text).toBe("");
});

test("a refusal is a completed response", async () => {
  const { openai } = await simulatedOpenai({ reply: { refusal: "No." } });
  const events = await collect(openai.responses.create({ ...ask, stream: true }));
  expect(outline(events)).toContain("refusal.delta");
  expect(events.at(-1).response).toMatchObject({ status: "completed", output: [{ content: [{ refusal: "No." }] }] });
});

const incomplete = "max_output_tokens";

test.each([
  [
    { text: "Half", incomplete: "content_filter" },
    { status: "incomplete", content: [{ text: "Half" }] },
  ],
  [{ json: { a: 1234 }, incomplete }, { content: [{ text: '{"a":' }] }],
  [{ reasoning: "Hmm.", incomplete }, { type: "reasoning" }],
  [
    { toolCalls: [{ name: "f", arguments: { a: 1234 } }], incomplete },
    { status: "incomplete", arguments: '{"a":' },
  ],
])("an incomplete response keeps its usage and partial output (%#)", async (reply, item) => {
  const { openai } = await simulatedOpenai({ reply });
  const events = await collect(openai.responses.create({ ...ask, stream: true }));
  expect(outline(events).slice(-2)).toEqual(["output_item.done", "incomplete"]);
  const { response } = events.at(-1);
  expect(response).toMatchObject({ incomplete_details: { reason: reply.incomplete }, output: [item] });
  expect(response.usage.output_tokens).toBeGreaterThan(0);
});

test("any text arrives unchanged, up to the output limit", async () => {
  const { sim, openai } = await simulatedOpenai();
  const unit = fc.constantFrom("a", " ", "\n", "\r\n", "😀", "data: ", '"', "\u2028");
  await fc.assert(
    fc.property(fc.string({ unit, maxLength: 60, size: "max" }), async (text) => {
      sim.next(text);
      const events = await collect(openai.responses.create({ ...ask, stream: true, max_output_tokens: 16 }));
      expect(deltas(events).join("")).toBe(text.slice(0, 64).toWellFormed().replace("\ufffd", ""));
      expect(events.at(-1).response.status).toBe(text.length > 64 ? "incomplete" : "completed");
    }),
    { seed: 1, numRuns: 50 },
  );
});

const chat = { model: "local", messages: [{ role: "user", content: "Where is my order?" }] };

test.each([
  [{ text: "On its way." }, { finish_reason: "stop", message: { content: "On its way." } }],
  [{ refusal: "No." }, { finish_reason: "stop", message: { content: null, refusal: "No." } }],
  [{ text: "On", incomplete }, { finish_reason: "length" }],
  [{ text: "On", incomplete: "content_filter" }, { finish_reason: "content_filter" }],
  [
    { toolCalls: ["a", "b"].map((name) => ({ name, arguments: { q: "x y" } })) },
    {
      finish_reason: "tool_calls",
      message: { tool_calls: ["a", "b"].map((name) => ({ function: { name, arguments: '{"q":"x y"}' } })) },
    },
  ],
])("Chat Completions gives a reply the same, streamed or not (%#)", async (reply, choice) => {
  const { sim, openai } = await simulatedOpenai({ reply });
  const plain = await openai.chat.completions.create(chat);
  const stream = openai.chat.completions.stream({ ...chat, stream_options: { include_usage: true } });
  for (const { choices, usage } of [plain, await stream.finalChatCompletion()]) {
    expect(choices).toMatchObject([choice]);
    expect(usage).toMatchObject({ prompt_tokens: 5, completion_tokens: sim.ledger[0].usage.output });
  }
});

test("Chat Completions runs a tool loop to a structured answer, and can fail in mid-stream", async () => {
  const { sim, openai } = await simulatedOpenai();
  const request = {
    ...chat,
    tools: tools.map(({ type, ...definition }) => ({ type, function: definition })),
    response_format: { type: "json_schema", json_schema: { name: "order", strict: true, schema: parameters } },
  };
  const { message } = (await openai.chat.completions.create(request)).choices[0];
  const result = { role: "tool", tool_call_id: message.tool_calls[0].id, content: "shipped" };
  await openai.chat.completions.create({ ...request, messages: [...chat.messages, message, result] });
  expect(JSON.parse(sim.ledger[1].text)).toEqual({ id: expect.any(Number) });
  expect(sim.ledger[1].request).toMatchObject({ round: 2, toolResults: [{ name: "lookup", output: "shipped" }] });
  sim.next({ streamError: { code: "server_error", afterChunks: 2 } });
  await expect(collect(openai.chat.completions.create({ ...chat, stream: true }))).rejects.toMatchObject({
    code: "server_error",
  });
});

test("embeddings of texts that share words are near, as floats or base64", async () => {
  const { openai } = await simulatedOpenai();
  const request = { model: "text-embedding-3-small", input: ["Refund policy", "our refund policy", "Lunch menu"] };
  const { data } = await openai.embeddings.create(request);
  expect((await openai.embeddings.create({ ...request, encoding_format: "float" })).data).toEqual(data);
  const [query, near, far] = data.map(({ embedding }) => embedding);
  const similarity = (other) => query.reduce((sum, value, i) => sum + value * other[i], 0);
  expect(query).toHaveLength(1536);
  expect(similarity(query)).toBeCloseTo(1);
  expect(similarity(near)).toBeGreaterThan(0.7);
  expect(similarity(far)).toBeLessThan(0.2);
});
