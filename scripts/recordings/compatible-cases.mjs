// The right outcome of each recording in the folder `compatible`.
import { z } from "zod";
import { equal, expectCall, tool } from "./expect-call.mjs";

const SUM = {
  output: "2 + 2 = 4",
  reasoning: "The user is asking for 2+2. This is basic arithmetic. 2+2=4.",
  usage: [10, 46],
};

const CASES = {
  async "deepseek-reasoning-tool-call"({ chat, recorded: [[reply]] }) {
    const { reasoning_content: reasoning } = reply.choices[0].message;
    const toolCalls = [
      { id: "call_00_9V0vrf86Pc9aelHCJMZqnJBo", name: "weather", arguments: '{"location":"San Francisco"}' },
    ];
    const { providerState } = await expectCall(
      chat("deepseek-reasoner", false),
      { tools: [tool("weather", { location: z.string() })] },
      { toolCalls, reasoning, tokenUsage: { input: 339, output: 92, reasoning: 48, cacheRead: 320 } },
    );
    equal(providerState.fields, { reasoning_content: reasoning });
  },
  "huggingface-think-tags": ({ chat }) =>
    expectCall(
      chat("deepseek-ai/DeepSeek-R1", false),
      {},
      { output: "Hello! 👋 How can I help you today?", reasoning: /^Hmm, .*right here\.$/s, usage: [4, 197] },
    ),
  "mistral-content-parts": ({ chat }) => expectCall(chat("magistral-medium", false), {}, SUM),
  "mistral-content-parts-stream": ({ chat }) =>
    expectCall(chat("magistral-medium"), {}, { ...SUM, deltas: [SUM.output] }),
  async "openai-citations-stream"({ openai, recorded: [events] }) {
    const { text, annotations } = events.at(-1).response.output.at(-1).content[0];
    const citations = annotations.map(({ url, title }) => ({ url, title }));
    equal(citations.length, 1);
    await expectCall(openai("stream"), {}, { output: text, citations, usage: [12243, 140] });
  },
  async "openai-reasoning-summary-stream"({ openai, recorded: [events] }) {
    const [{ summary }, { call_id: id }] = events.at(-1).response.output;
    const toolCalls = [{ id, name: "calculator", arguments: '{"a":12,"b":7,"op":"add"}' }];
    const tools = [tool("calculator", { a: z.number(), b: z.number(), op: z.string() })];
    await expectCall(openai("stream"), { tools }, { toolCalls, reasoning: summary[0].text, usage: [134, 28] });
  },
  "openrouter-error-in-stream": ({ chat }) =>
    expectCall(
      chat("minimax/minimax-m2"),
      {},
      { code: "invalid_request", message: /Token limit reached/, billed: true, usage: [43, 10] },
    ),
  "snowflake-empty-finish": ({ chat }) =>
    expectCall(chat("claude-sonnet-4-6", false), {}, { output: "4", usage: [22, 5] }),
  "xai-reasoning-outside-completion": ({ chat }) =>
    expectCall(
      chat("grok-3-mini", false),
      {},
      {
        output: "Hello",
        reasoning: /^First, the user said/,
        tokenUsage: { input: 12, output: 229, reasoning: 228, cacheRead: 2 },
      },
    ),
};

export const COMPATIBLE_CASES = Object.fromEntries(
  Object.entries(CASES).map(([name, check]) => [`compatible/${name}`, check]),
);
