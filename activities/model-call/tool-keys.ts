// A tool call is known by its stage, its tool, its arguments, and which such call it is. So a model that is asked
// again, and makes the same call in another round or position, causes no second effect.
import { parseJson } from "../../src/models/answer.js";
import { canonicalJson } from "../../src/protocol/canonical-json.js";
import type { PlannedToolCall } from "../../src/protocol/facts.js";
import { callsOfRound } from "../../src/protocol/state/tool-rounds.js";
import type { Message, ToolCall } from "../../src/protocol/transcript.js";
import { digestOf } from "../execution/digest.js";
import { type EarlierStage, earlierStages } from "../reuse/earlier-stages.js";
import type { StepContext } from "../worker-state.js";

/** The key that a planned call has. Format 1 made it from the id of its run and the call's position. */
export function keyOfCall(call: PlannedToolCall, origin: string, step: string): string {
  return call.key ?? digestOf([origin, step]);
}

/** The same for two calls of one tool with equal arguments, however those are spelled. */
function signatureOf(call: ToolCall): string {
  return canonicalJson([call.name, parseJson(call.arguments) ?? call.arguments]);
}

/**
 * Which such call each of a round's calls is, counted from 0. The number of a call that failed is used again: it may
 * have had its effect, and the model that repeats it is trying the same work once more.
 */
export function numberCalls(transcript: Message[], calls: ToolCall[]): number[] {
  const succeeded = new Set<string>();
  const numberRound = (round: ToolCall[]): { number: number; id: string }[] => {
    const taken = new Set<string>();
    return round.map((call) => {
      const signature = signatureOf(call);
      let number = 0;
      while (succeeded.has(`${number} ${signature}`) || taken.has(`${number} ${signature}`)) number++;
      taken.add(`${number} ${signature}`);
      return { number, id: `${number} ${signature}` };
    });
  };
  // A round's results follow its turn, in the order of its calls.
  let awaited: { id: string }[] = [];
  for (const message of transcript) {
    if (message.role === "assistant") awaited = numberRound(message.toolCalls ?? []);
    const call = message.role === "tool" ? awaited.shift() : undefined;
    if (call && message.role === "tool" && !message.isError) succeeded.add(call.id);
  }
  return numberRound(calls).map(({ number }) => number);
}

/** The idempotency key of each of a round's calls. A call that an earlier run made keeps the key that it had there. */
export async function keysOfCalls(context: StepContext, calls: ToolCall[]): Promise<string[]> {
  const earlier: Map<string, string[]>[] = [];
  for await (const each of earlierStages(context)) earlier.push(keysBySignature(each));
  const numbers = numberCalls(context.input.transcript ?? [], calls);
  return calls.map((call, index) => {
    const [signature, number = 0] = [signatureOf(call), numbers[index]];
    const inherited = earlier.map((keys) => keys.get(signature)?.[number]).find((key) => key !== undefined);
    // An effect that the simulator asked for must not pass for the real one.
    const madeUp = context.worker.simulated ? ["simulated"] : [];
    return inherited ?? digestOf([context.execution.stageIdentity, signature, number, ...madeUp]);
  });
}

function keysBySignature({ run, stage }: EarlierStage): Map<string, string[]> {
  const keys = new Map<string, string[]>();
  for (const { call, step } of stage.call.rounds.flatMap((_, index) => callsOfRound(run.state, stage, index + 1))) {
    const [signature, key] = [signatureOf(call), keyOfCall(call, run.start.origin, step)];
    const known = keys.get(signature) ?? [];
    if (!known.includes(key)) keys.set(signature, [...known, key]);
  }
  return keys;
}
