// The conversations that the chat bill is measured on, and how their requests are priced.
import { openai } from "restage";
import { alignCache, type ChatMessage, type ChatStage, chatPipeline, chatStage, historyBudget } from "restage/chat";
import type { LedgerEntry, TestEnvironment } from "restage/testing";

export const BUDGET = 12_000;
const TURNS = 100;
const count = (text: string): number => text.length / 4;

/** Lengths in characters, by turn. */
export interface Workload {
  question(turn: number): number;
  answer(turn: number): number;
  chunks(turn: number): number[];
}

/** From a tenth of `mean` to nearly three times it, mostly short, and the same in every run. */
const uneven = (mean: number, step: number) => (turn: number) =>
  Math.round(mean * (0.1 + 2.7 * (((turn * step) % 101) / 101) ** 2));

export const workloads = {
  even: { question: () => 960, answer: () => 590, chunks: () => [] },
  uneven: { question: uneven(960, 37), answer: uneven(590, 59), chunks: () => [] },
  retrieval: { question: () => 960, answer: () => 590, chunks: (turn) => (turn % 2 ? [1200, 1200, 1200] : []) },
} satisfies Record<string, Workload>;

/** The usual way to keep to a budget: in every turn, drop the oldest messages until the prompt fits. */
const trimJustEnough = chatStage(
  "trim",
  ({ query, messages, retrievedChunks }) => {
    const size = (): number =>
      [...messages, ...retrievedChunks].reduce((sum, m) => sum + count(m.content), count(query));
    while (size() > BUDGET) messages.splice(1, 1);
  },
  { local: true },
);

export const strategies = {
  "send everything": [],
  "trim just enough": [trimJustEnough],
  historyBudget: [historyBudget({ tokens: BUDGET, count })],
} satisfies Record<string, ChatStage[]>;

export function billedPipeline(strategy: keyof typeof strategies, model: string) {
  const stages = [...strategies[strategy], alignCache()];
  return chatPipeline(`${strategy} on ${model}`, { version: "1", model: openai(model), stages });
}

/** Plays the conversation through the pipeline, and returns what the simulator received, turn by turn. */
export async function converse(
  { client, simulator }: Pick<TestEnvironment, "client" | "simulator">,
  pipeline: ReturnType<typeof billedPipeline>,
  workload: Workload,
): Promise<LedgerEntry[]> {
  const text = (start: string, length: number): string => `${start} `.padEnd(length, "lorem ipsum ");
  const first = simulator.ledger.length;
  // Its own opening keeps a conversation from reading what an earlier one left in the cache.
  const messages: ChatMessage[] = [{ role: "system", content: text(`${first}.`, 6160), static: true }];
  for (let turn = 0; turn < TURNS; turn++) {
    const query = text(`${turn}?`, workload.question(turn));
    const retrievedChunks = workload.chunks(turn).map((length, n) => ({ content: text(`${turn}.${n}`, length) }));
    simulator.next({ chunks: [text(`${turn}!`, workload.answer(turn))] });
    const { output } = await (await client.start(pipeline, { query, messages, retrievedChunks })).result();
    messages.push({ role: "user", content: query }, { role: "assistant", content: output.content });
  }
  return simulator.ledger.slice(first);
}

/** The text of a request's messages, joined. */
function promptText({ request }: LedgerEntry): string {
  // The simulator has checked the body's shape.
  const { input } = request.body as { input: { content: string | { text: string }[] }[] };
  return input
    .flatMap(({ content }) => (typeof content === "string" ? content : content.map(({ text }) => text)))
    .join("");
}

export function promptTokens(entries: LedgerEntry[]): number[] {
  return entries.map((entry) => count(promptText(entry)));
}

/** The longest prefix shared with an earlier request costs 0.1× once it is 1,024 tokens, and the rest 1×. */
export function prefixBill(entries: LedgerEntry[]): number {
  const prompts = entries.map(promptText);
  const costs = prompts.map((prompt, turn) => {
    const shared = Math.max(0, ...prompts.slice(0, turn).map((earlier) => count(commonPrefix(prompt, earlier))));
    return count(prompt) - (shared >= 1024 ? 0.9 * shared : 0);
  });
  return Math.round(costs.reduce((sum, cost) => sum + cost));
}

/** From GPT-5.6, a prefix is read at 0.1× and written at 1.25×, at breakpoints. The simulator does the matching. */
export function breakpointBill(entries: LedgerEntry[]): number {
  const costs = entries.map(({ usage }) => usage.input - 0.9 * usage.cacheRead + 0.25 * usage.cacheWrite);
  return Math.round(costs.reduce((sum, cost) => sum + cost));
}

function commonPrefix(a: string, b: string): string {
  let length = 0;
  while (length < a.length && a.charCodeAt(length) === b.charCodeAt(length)) length++;
  return a.slice(0, length);
}
