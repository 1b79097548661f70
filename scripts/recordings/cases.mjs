// The right outcome of each recording. Long texts are read from the recording; everything else is stated here.
import assert from "node:assert/strict";
import { z } from "zod";
import { equal, expectCall, tool } from "./expect-call.mjs";

const chunksOf = (events) =>
  events.filter(({ type }) => type === "response.output_text.delta").map(({ delta }) => delta);
const idIn = (path) => /resp_\w+/.exec(path)[0];

const gives =
  (mode, expected, request) =>
  ({ openai }) =>
    expectCall(openai(mode), request, expected);
const rejected = (mode, code) => gives(mode, { code, retryable: false, billed: false, usage: undefined });
const stopped = (code, text, usage) => ({ code, text, usage, retryable: false, billed: true });
const REFUSAL = stopped("refusal", "I'm sorry, I can't assist with that.", [43, 11]);
const capital = (result) => [tool("get_capital", { country: z.string() }, ({ country }) => result[country])];

/** A stream, and then the same response read again in another mode. */
const readTwice =
  (mode, usage) =>
  async ({ openai, recorded: [events] }) => {
    const deltas = chunksOf(events);
    const expected = { output: deltas.join(""), usage, rawResponseId: events[0].response.id };
    await expectCall(openai("background-stream"), {}, { ...expected, deltas });
    const resume = { resumeResponseId: expected.rawResponseId };
    await expectCall(openai(mode), resume, { ...expected, deltas: mode === "poll" ? [] : deltas });
  };

export const CASES = {
  async "anthropic-stream-cache"({ anthropic, sent }) {
    const request = { messages: [{ role: "system", content: "Rules.", cacheBreakpoint: true }] };
    for (const cache of [
      { cacheRead: 0, cacheWrite: 3269 },
      { cacheRead: 3269, cacheWrite: 0 },
    ]) {
      await expectCall(anthropic(), request, {
        output: "stream edge probe",
        tokenUsage: { input: 3272, output: 6, ...cache },
      });
    }
    equal(sent[0].system[0].cache_control, { type: "ephemeral" });
  },
  async "background-cancel"({ openai, recorded }) {
    const stop = new AbortController();
    const model = openai("poll");
    const leave = { userMessage: "Hello", signal: stop.signal, onResumable: (id) => stop.abort(id) };
    await assert.rejects(model.respond(leave), (id) => id === recorded[0][0].id);
    await model.background.cancel(stop.signal.reason);
  },
  "background-long-resume"({ openai, recorded: [events], paths }) {
    const deltas = chunksOf(events);
    const expected = { output: deltas.join(""), deltas, usage: [13, 329] };
    return expectCall(openai("background-stream"), { resumeResponseId: idIn(paths[0]) }, expected);
  },
  "background-long-stream": readTwice("poll", [13, 329]),
  async "background-poll-function-call"({ openai, sent }) {
    const tools = [tool("get_weather", { city: z.string() }, ({ city }) => `Sunny in ${city}`)];
    await expectCall(openai("poll"), { tools }, { output: /^The weather in Paris/, usage: [129, 32], deltas: [] });
    equal(sent[2].input.at(-1).output, "Sunny in Paris");
  },
  "background-poll-gpt56": gives("poll", {
    output: "2 + 2 = 4.",
    tokenUsage: { input: 14, output: 12, reasoning: 0, cacheRead: 0, cacheWrite: 0 },
  }),
  "background-poll": gives("poll", { output: "2 + 2 equals 4.", usage: [15, 9], deltas: [] }),
  "background-stream-resume": readTwice("background-stream", [15, 9]),
  "background-stream-then-get": readTwice("poll", [15, 9]),
  "chat-stream-length": ({ chat }) => expectCall(chat(), {}, stopped("truncated", /^###/, [17, 16])),
  // Despite the file's name, its words come as ordinary content with finish_reason "stop": nothing marks a refusal.
  "chat-stream-refusal": ({ chat }) =>
    expectCall(chat(), {}, { output: "I'm sorry, I can't assist with that request.", usage: [26, 10] }),
  async "chat-stream-tool-call"({ chat, sent }) {
    const expected = { output: "The capital of the UK is London.", usage: [131, 24], rawResponseId: undefined };
    await expectCall(chat(), { tools: capital({ UK: "London" }) }, expected);
    equal(sent[1].messages.at(-1), { role: "tool", content: "London", tool_call_id: "call_ZR5UUuTt3pf61kjwAJIYdVMj" });
  },
  "error-400-context-length": rejected("sync", "context_length"),
  "error-400-model-not-found": rejected("background-stream", "model_not_found"),
  "error-400-previous-response-not-found": rejected("poll", "invalid_request"),
  "error-401-invalid-key": rejected("background-stream", "authentication"),
  async "error-404-not-stored"({ openai }) {
    const { rawResponseId } = await expectCall(openai("sync"), {}, { output: /^Hello!/, usage: [11, 10] });
    // The recording holds one 404, and by default a model would ask again for 40 s.
    const impatient = openai("poll", undefined, { outageMs: 0 });
    await expectCall(impatient, { resumeResponseId: rawResponseId }, { code: "response_lost", retryable: true });
  },
  "error-429-insufficient-quota": rejected("background-stream", "quota"),
  async "function-call-previous-response-id"({ openai, sent }) {
    const name = "get_weather_at_location";
    const tools = [tool(name, { location: z.string() })];
    const toolCalls = [{ id: "call_S2X9KuEJpYvFcF4hgv1XwM0j", name, arguments: '{"location":"San Francisco, CA"}' }];
    const { rawResponseId } = await expectCall(openai("sync"), { tools }, { toolCalls, usage: [74, 20] });
    const messages = [{ role: "tool", toolCallId: toolCalls[0].id, name, content: "22 celcius and windy" }];
    const next = { tools, messages, userMessage: undefined, previousResponseId: rawResponseId };
    await expectCall(openai("sync"), next, { output: /^The weather in San Francisco/, usage: [109, 156] });
    equal([sent[1].previous_response_id, sent[1].tools], [rawResponseId, sent[0].tools]);
  },
  "incomplete-max-output-tokens": gives("sync", stopped("truncated", /^Mango sun-kissed/, [14, 20])),
  "phase-two-messages": gives("sync", {
    output: /^Here are some/,
    tokenUsage: { input: 7243, output: 423, reasoning: 58, cacheRead: 3072 },
  }),
  async "prompt-cache-explicit-breakpoint"({ openai, sent }) {
    const request = { messages: [{ role: "user", content: "Catalogue.", cacheBreakpoint: true }], cacheKey: "shelf" };
    for (const cache of [
      { cacheRead: 0, cacheWrite: 4012 },
      { cacheRead: 4012, cacheWrite: 0 },
    ]) {
      await expectCall(openai("sync"), request, {
        output: "OK",
        tokenUsage: { input: 4020, output: 5, reasoning: 0, ...cache },
      });
    }
    equal(
      [sent[0].input[0].content[0].prompt_cache_breakpoint, sent[0].prompt_cache_key],
      [{ mode: "explicit" }, "shelf"],
    );
  },
  refusal: gives("sync", REFUSAL),
  "stream-failed-insufficient-quota": rejected("stream", "quota"),
  // The request alone is over the limit per minute, so waiting cannot help.
  "stream-failed-rate-limit": rejected("stream", "context_length"),
  async "stream-function-call"({ openai, sent, recorded }) {
    const expected = { output: "The capital of France is Paris.", usage: [533, 25], deltas: chunksOf(recorded[1]) };
    await expectCall(openai("stream"), { tools: capital({ France: "Paris" }) }, expected);
    equal(sent[1].input.at(-1).output, "Paris");
  },
  "stream-incomplete-mid-function-call": gives("stream", stopped("truncated", '{"x":48151', [83, 16]), {
    tools: [tool("add", { x: z.number(), y: z.number() }, () => 0)],
  }),
  "stream-incomplete-reasoning-only": gives("stream", stopped("no_answer", "", [16, 0])),
  "stream-parallel-function-calls"({ openai }) {
    const names = ["lookup_harbor_label", "lookup_orchard_label"];
    const toolCalls = names.map((name, index) => ({ id: `call_REDACTED_${index + 1}`, name, arguments: "{}" }));
    return expectCall(
      openai("stream"),
      { tools: names.map((name) => tool(name, {})) },
      { toolCalls, usage: [160, 49] },
    );
  },
  async "stream-phase-commentary"({ openai, sent, recorded }) {
    const output = "The capital of PotatoLand is **Potato City**.";
    const expected = { output, usage: [210, 85], deltas: recorded.flatMap(chunksOf) };
    await expectCall(openai("stream"), { tools: capital({ PotatoLand: "Potato City" }) }, expected);
    const [, reasoning, commentary, , result] = sent[1].input;
    const { encrypted_content } = recorded[0].at(-1).response.output[0];
    equal(
      [reasoning.encrypted_content, commentary.phase, result.output],
      [encrypted_content, "commentary", "Potato City"],
    );
  },
  async "stream-previous-response-id"({ openai, sent }) {
    const { rawResponseId } = await expectCall(openai("stream"), {}, { output: "quartz", usage: [13, 6] });
    await expectCall(openai("stream"), { previousResponseId: rawResponseId }, { output: "quartz", usage: [41, 6] });
    equal(sent[1].previous_response_id, "resp_REDACTED_1");
  },
  "stream-reasoning-summary": gives("stream", {
    output: "17",
    deltas: ["17"],
    tokenUsage: { input: 36, output: 51, reasoning: 44, cacheRead: 0, cacheWrite: 0 },
  }),
  "stream-refusal": gives("stream", { ...REFUSAL, deltas: [] }, { outputSchema: z.object({ answer: z.string() }) }),
  "stream-structured-output"({ openai, recorded: [events] }) {
    const deltas = chunksOf(events);
    const outputSchema = z.object({ title: z.string(), category: z.string(), summary: z.string() });
    return expectCall(
      openai("stream"),
      { outputSchema },
      { output: JSON.parse(deltas.join("")), deltas, usage: [55, 40] },
    );
  },
  "structured-output": gives(
    "sync",
    { output: { animal_data_list: ["Lion", "Elephant", "Giraffe", "Kangaroo", "Penguin"] }, usage: [48, 23] },
    { outputSchema: z.object({ animal_data_list: z.array(z.string()) }) },
  ),
};
