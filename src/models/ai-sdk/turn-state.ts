import type { AssistantMessage } from "../../protocol/transcript.js";
import { argumentsObject } from "../well-formed.js";
import type { ProviderMetadata } from "./language-model.js";

type Json = Record<string, unknown>;

/** The state is stored once a round. Past this many characters it goes without what hosted tools did. */
const MOST_CHARACTERS = 100_000;

/** A part of a turn, in the form in which it is sent back. A call to a function has only its id: the message has the rest. */
export interface TurnPart extends Json {
  type: "text" | "reasoning" | "tool-call" | "tool-result";
  text?: string;
  toolCallId?: string;
  providerExecuted?: boolean;
  providerOptions?: ProviderMetadata;
}

interface TurnState {
  origin: string;
  parts?: TurnPart[];
  /** These two are how release 0.1 stored a turn, without its order. */
  reasoning?: { text: string; providerOptions?: ProviderMetadata }[];
  calls?: Record<string, ProviderMetadata>;
}

const isHosted = (part: TurnPart) => part.type === "tool-result" || part.providerExecuted;

/** What a turn must be sent back with: its signed reasoning and whatever else was attached, each in its place. */
export function turnState(all: TurnPart[], origin: string): TurnState | undefined {
  if (!all.some((part) => part.type === "reasoning" || part.providerOptions || isHosted(part))) return undefined;
  const parts = JSON.stringify(all).length <= MOST_CHARACTERS ? all : all.filter((part) => !isHosted(part));
  // The copy has no undefined fields, which plain JSON cannot hold.
  return JSON.parse(JSON.stringify({ origin, parts }));
}

export function turnParts({ content, toolCalls = [], providerState }: AssistantMessage, origin: string): Json[] {
  // Only this provider writes a state with this origin.
  const written = providerState as TurnState | undefined;
  const { parts = [], reasoning = [], calls: signatures = {} } = written?.origin === origin ? written : {};
  const calls = toolCalls.map(({ id, name, arguments: args }) => ({
    type: "tool-call",
    toolCallId: id,
    toolName: name,
    input: argumentsObject(args).value,
    providerOptions: signatures[id],
  }));
  // The parts' own text differs from the message's if tags were taken out of it, or the caller has changed it.
  const isIntact = parts.map((part) => (part.type === "text" ? part.text : "")).join("") === content;
  const text = content && !isIntact ? [{ type: "text", text: content }] : [];
  const placed = parts.flatMap((part): Json[] => {
    if (part.type === "text") return isIntact ? (part.text ? [part] : []) : text.splice(0);
    if (part.type !== "tool-call" || part.providerExecuted) return [part];
    const index = calls.findIndex(({ toolCallId }) => toolCallId === part.toolCallId);
    return index < 0 ? [] : [{ ...calls.splice(index, 1)[0], ...part }];
  });
  return [...reasoning.map((part) => ({ type: "reasoning", ...part })), ...placed, ...text, ...calls];
}
