import * as fc from "fast-check";
import OpenAI from "openai";
import { openai } from "restage";
import { expect, test, vi } from "vitest";
import { z } from "zod";
import { failure, KEY, listen, serve } from "./providers.js";

const ask = { userMessage: "Hello" };
const JSON_ANSWER = '{"team":"billing"}';
const outputSchema = z.object({ team: z.string() });
const lookup = { type: "function", name: "lookup", description: "Looks up.", input: z.object({}), run: () => "found" };

const message = (text) => ({ type: "message", role: "assistant", content: [{ type: "output_text", text }] });
const call = (fields = {}) => ({ type: "function_call", call_id: "c1", name: "lookup", arguments: "{}", ...fields });
const whole = (output, fields = {}) => ({ id: "resp_1", status: "completed", output, ...fields });
const completed = (output) => ({ type: "response.completed", response: whole(output) });
const done = (item) => ({ type: "response.output_item.done", item });
/** Events with no index or number, as llama.cpp sends them. */
const writing = (...chunks) => [
  { type: "response.output_item.added", item: message("") },
  ...chunks.map((delta) => ({ type: "response.output_text.delta", delta })),
];

/** A model whose server gives these replies in turn: a list is a stream's events, and anything else a JSON body. */
function answering(...replies) {
  const bodies = [];
  const fetch = async (_url, { body }) => {
    const reply = replies[bodies.push(JSON.parse(body)) - 1];
    if (!Array.isArray(reply)) return Response.json(reply);
    return new Response(reply.map((event) => `data: ${JSON.stringify(event)}\n\n`).join(""));
  };
  const client = new OpenAI({ apiKey: KEY, baseURL: "http://127.0.0.1/v1", fetch });
  return { model: openai("qwen3", { mode: "stream", client }), bodies };
}

test.each([
  ["no output after its chunks", [...writing('{"team":', '"billing"}'), completed([])]],
  ["no output after its item", [done(message(JSON_ANSWER)), completed(null)]],
  ["one message twice", whole([message(JSON_ANSWER), message(JSON_ANSWER)])],
  ["one message streamed twice", [...writing(JSON_ANSWER), ...writing('{"te', 'am":"billing"}'), completed([])]],
  ["messages that grow", whole([message('{"team"'), message(JSON_ANSWER)])],
  ["reasoning in tags", [...writing("<th", "ink>Hm.</think>\n", JSON_ANSWER), completed([])]],
  ["content that is a string", whole([{ type: "message", content: JSON_ANSWER }])],
  ["response.done at its end", [{ type: "response.done", response: whole([message(JSON_ANSWER)]) }]],
])("a response with %s gives the answer once", async (_name, reply) => {
  const { callbacks, deltas } = listen();
  const { output } = await answering(reply).model.respond({ ...ask, outputSchema, ...callbacks });
  expect([output, deltas.join("")]).toEqual([{ team: "billing" }, JSON_ANSWER]);
});

test("however messages are cut into chunks, a stream gives what the whole response does", async () => {
  const chunks = fc.array(fc.constantFrom("a", "b", " ", "<think>", "</think>", "<"), { maxLength: 5 });
  const property = fc.property(fc.array(chunks, { maxLength: 3 }), async (first) => {
    const messages = [...first, ["</think>", "end"]];
    const output = messages.map((each) => message(each.join("")));
    const { model } = answering([...messages.flatMap((each) => writing(...each)), completed(output)], whole(output));
    const { callbacks, deltas } = listen();
    const streamed = await model.respond({ ...ask, ...callbacks });
    expect(streamed).toEqual(await model.respond(ask));
    expect(deltas.join("")).toBe(streamed.text);
  });
  await fc.assert(property, { seed: 11, numRuns: 100 });
});

test.each([`<think>Hm.</think>${JSON_ANSWER}`, `Hm.</think>${JSON_ANSWER}`])(
  "%s is reasoning, then JSON",
  async (text) => {
    const response = await answering(whole([message(text)])).model.respond({ ...ask, outputSchema });
    expect(response).toMatchObject({ output: { team: "billing" }, reasoning: "Hm." });
  },
);

const cutBy = (reason) => whole([message("Half")], { status: "incomplete", incomplete_details: { reason } });
test.each([
  ["max_messages", cutBy("max_messages"), "truncated", /max_messages(?!.*maxOutputTokens)/],
  ["an unknown reason", cutBy("preempted"), "transient", /preempted/],
  ["an unknown status", whole([message("Half")], { status: "aborted" }), "transient", /aborted/],
  ["an error beside its text", whole([message("Half")], { error: { message: "Lost." } }), "transient", /Lost/],
  ["an error in a 200", { error: { code: 429, message: "Slow down." } }, "rate_limit", /Slow down/],
  [
    "all its tokens used",
    whole([message("Half")], { usage: { input_tokens: 1, output_tokens: 20 } }),
    "truncated",
    /limit/,
  ],
  [
    "an image",
    whole([{ type: "image_generation_call", result: "AAAA" }]),
    "invalid_request",
    /image_generation_call.*not support/,
  ],
  ["a shell call", whole([{ type: "shell_call", call_id: "c" }]), "invalid_request", /shell_call.*not support/],
  [
    "words and a patch",
    whole([message("On it."), { type: "apply_patch_call" }]),
    "invalid_request",
    /apply_patch_call/,
  ],
  ["text that is an object", whole([message({ value: "Hi" })]), "no_answer", /cannot read.*content/],
  [
    "a call that never came",
    [...writing("On it."), { type: "response.output_item.added", item: call() }, completed([])],
    "transient",
    /call/,
  ],
])("a response with %s is an error", async (_name, reply, code, words) => {
  const error = await failure(answering(reply).model.respond({ ...ask, maxOutputTokens: 20 }));
  expect(error).toMatchObject({ code, message: expect.stringMatching(words) });
});

test("reasoning that is counted apart from the output is billed", async () => {
  const usage = {
    input_tokens: 10,
    output_tokens: 2,
    output_tokens_details: { reasoning_tokens: 300 },
    total_tokens: 312,
  };
  const { tokenUsage } = await answering(whole([message("Hi.")], { usage })).model.respond(ask);
  expect(tokenUsage).toEqual({ input: 10, output: 302, reasoning: 300 });
});

test("a turn goes back in its order with what was attached, and broken arguments do not", async () => {
  const thought = {
    type: "reasoning",
    id: "rs_1",
    summary: [],
    content: [{ type: "reasoning_text", text: "Hm." }],
    signature: "s",
  };
  const sealed = { type: "reasoning", summary: [], encrypted_content: "sealed" };
  const broken = call({ call_id: "c2", arguments: '{"sku":"5" pipe"}' });
  const signed = call({ thought_signature: "t" });
  const turn = [thought, message("Looking."), signed, signed, sealed, broken];
  const { model, bodies } = answering([...turn.map(done), completed([])], whole([message("Done.")]));
  const run = vi.fn(() => "found");
  expect(await model.respond({ ...ask, tools: [{ ...lookup, run }] })).toMatchObject({
    output: "Done.",
    reasoning: "Hm.",
  });
  expect(bodies[1].input.slice(1)).toMatchObject([
    thought,
    { role: "assistant", content: "Looking." },
    signed,
    sealed,
    { ...broken, arguments: "{}" },
    { output: "found" },
    { output: expect.stringContaining("not valid JSON") },
  ]);
  expect(run).toHaveBeenCalledTimes(1);
});

test("encrypted reasoning is asked for only where the response is not stored", async () => {
  const { sim, model } = await serve(undefined, { reply: "Hi." });
  sim.faults.include = "refuse";
  await model.respond({ ...ask, tools: [lookup] });
  await model.respond({ ...ask, tools: [lookup], providerOptions: { store: false } });
  expect(sim.ledger.map(({ request }) => request.body.include)).toEqual([undefined, ["reasoning.encrypted_content"]]);
  await failure(model.respond({ ...ask, providerOptions: { include: ["reasoning.encrypted_content"] } }));
});

test("an empty turn after a tool is asked for again, twice at most, and the tool runs once", async () => {
  const { sim, model } = await serve();
  const run = vi.fn(() => "found");
  const request = { ...ask, tools: [{ ...lookup, run }] };
  const calling = { toolCalls: [{ name: "lookup", arguments: {} }] };
  sim.next(calling, "", "\n", "Done.");
  const { output, tokenUsage } = await model.respond(request);
  expect([output, run.mock.calls.length]).toEqual(["Done.", 1]);
  expect(tokenUsage.input).toBe(sim.ledger.reduce((sum, { usage }) => sum + usage.input, 0));
  sim.next(calling, "", "", "");
  expect(await failure(model.respond(request))).toMatchObject({ code: "no_answer" });
  expect(sim.ledger).toHaveLength(8);
});

test("a tool's images and files are sent as such", async () => {
  const { sim, model } = await serve();
  const attachments = [
    { type: "image", url: "data:image/png;base64,AAAA", detail: "low" },
    { type: "file", url: "data:application/pdf;base64,AAAA", filename: "a.pdf" },
    { type: "file", fileId: "file_1" },
  ];
  const messages = [
    { role: "assistant", content: "", toolCalls: [{ id: "c1", name: "lookup", arguments: "{}" }] },
    { role: "tool", toolCallId: "c1", name: "lookup", content: "Found.", attachments },
  ];
  await model.respond({ messages });
  expect(sim.ledger[0].request.toolResults).toEqual([{ callId: "c1", name: "lookup", output: "Found.", attachments }]);
});
