import type { z } from "zod";
import { scopedAbort } from "../abort.js";
import type { Message } from "../protocol/transcript.js";
import { sumUsage, type TokenUsage, UNKNOWN_USAGE } from "../protocol/usage.js";
import { validateStrictAnswer } from "./answer.js";
import { AnswerFeed } from "./answer-feed.js";
import {
  type BackgroundResponses,
  isFunctionTool,
  type LlmRequest,
  type LlmResponse,
  type Model,
  type PlainRequest,
  type TypedModel,
} from "./model.js";
import { amendError, ModelError } from "./model-error.js";
import { isEmptyAfterTool, type Round, type RoundRequest, roundFailure } from "./round.js";
import { firstRound, invalidRequest, withZodSchemas } from "./round-request.js";
import { AnswerScrubber, hostedToolSecrets, type Secrets, scrubError } from "./secrets.js";
import { decodeToolCall, runToolCall } from "./tool-calls.js";
import { withWellFormedArguments, withWellFormedText } from "./well-formed.js";

const DEFAULT_MAX_ROUNDS = 20;
/** How often one tool loop asks again after an empty turn. */
const MAX_EMPTY_TURNS = 2;

export interface ModelOptions {
  /** The most calls that one worker keeps in flight to models of this name, for each key. Default: no limit. */
  concurrency?: number;
}

/** What is particular to one provider. */
export interface Provider extends ModelOptions {
  name: string;
  /** Becomes `Model.provider`. */
  vendor: string;
  background?: BackgroundResponses;
  account?: Model["account"];
  /** Whether the provider keeps its responses, so that `previousResponseId` can continue one. Default false. */
  keepsResponses?: boolean;
  secrets(): Secrets | Promise<Secrets>;
  /** Makes one request, and never a second. It throws a `ModelError` for whatever the provider did. */
  round(request: RoundRequest): Promise<Round>;
}

/** Gives a provider all that built-in models share: checks, the tool loop, parsing, and the removal of secrets. */
export function builtInModel(provider: Provider): TypedModel {
  const { name, vendor, concurrency, background, account } = provider;
  if (typeof name !== "string" || name === "") throw new TypeError('A model needs a name, such as "gpt-5.4".');
  if (concurrency !== undefined && !(Number.isInteger(concurrency) && concurrency > 0)) {
    throw new TypeError(`Model "${name}": concurrency must be a positive integer, not ${concurrency}.`);
  }
  return {
    name,
    provider: vendor,
    concurrency,
    background,
    keepsResponses: provider.keepsResponses ?? false,
    account,
    // The output is text exactly when there is no schema, which is when T is string.
    respond: async <T>(request: LlmRequest<T> | PlainRequest) =>
      (await respond(provider, withZodSchemas(request))) as LlmResponse<T>,
  };
}

async function respond(provider: Provider, request: LlmRequest<unknown>): Promise<LlmResponse<unknown>> {
  const { outputSchema, maxRounds = DEFAULT_MAX_ROUNDS } = request;
  const first = firstRound(request, provider.name);
  if (request.resumeResponseId && !provider.background) {
    throw invalidRequest(`Model "${provider.name}" cannot resume a response: it does not run in the background.`);
  }
  const functions = (request.tools ?? []).filter(isFunctionTool);
  const runsTools = functions.some((tool) => tool.run);
  const isLeftToCaller = (name: string) => !runsTools || functions.some((tool) => tool.name === name && !tool.run);
  const onResponseCreated = functions.length === 0 ? request.onResponseCreated : undefined;
  const feed = new AnswerFeed(request);
  const added: Message[] = [];
  const usages: (TokenUsage | undefined)[] = [];
  let emptyTurns = 0;

  for (;;) {
    const messages = [...first.messages, ...added].map(withWellFormedArguments);
    const next = withWellFormedText({ ...first, messages, onResponseCreated });
    const round = await runRound(provider, next, feed).catch((error: unknown) => {
      if (!ModelError.is(error) || usages.length === 0) throw error;
      const spent = error.billed ? [...usages, error.tokenUsage] : usages;
      throw amendError(error, { billed: true, tokenUsage: total(spent) });
    });
    usages.push(round.tokenUsage);
    const { text, answer = text, providerState, responseId } = round;
    const details = { text, tokenUsage: total(usages), responseId };
    const response = () => ({
      text,
      ...feed.shown,
      tokenUsage: details.tokenUsage,
      rawResponseId: responseId,
      ...(added.length > 0 && { messages: added }),
    });
    if (isEmptyAfterTool(round, next)) {
      if (runsTools && emptyTurns++ < MAX_EMPTY_TURNS && usages.length < maxRounds) continue;
      // A caller that runs the tools itself, as a stage does, counts its own attempts.
      const code = runsTools ? "no_answer" : "transient";
      throw new ModelError(code, "The model ended with an empty turn after its tool ran.", details);
    }
    if (round.toolCalls.length === 0) return { ...(await readOutput(answer, outputSchema, details)), ...response() };

    const calls = round.toolCalls.map((call) => decodeToolCall(functions, call));
    const toolCalls = calls.filter((call) => isLeftToCaller(call.name));
    if (toolCalls.length === 0 && usages.length >= maxRounds) {
      const message = `The model was still calling tools after ${maxRounds} rounds. Raise maxRounds, or change the prompt.`;
      throw new ModelError("max_rounds", message, details);
    }
    if (runsTools) {
      const results = calls
        .filter((call) => !isLeftToCaller(call.name))
        .map((call) => runToolCall(functions, call, request));
      added.push(
        { role: "assistant", content: text, toolCalls: calls, providerState },
        ...(await Promise.all(results)),
      );
    }
    if (toolCalls.length > 0) return { output: text, toolCalls, providerState, ...response() };
  }
}

/** Makes one request, and throws unless it ended well. No secret is left in its chunks, its result or its error. */
async function runRound(provider: Provider, request: RoundRequest, feed: AnswerFeed): Promise<Round> {
  const { signal } = request;
  signal?.throwIfAborted();
  // Read anew each time, because a client may fetch its token during the request.
  const secrets = async () => [...(await provider.secrets()), ...hostedToolSecrets(request.hostedTools)];
  const scrubber = new AnswerScrubber(await secrets());
  const { listeners, end } = feed.round(scrubber);
  using scope = scopedAbort(signal);
  try {
    const raw = await provider.round({ ...request, ...listeners, signal: scope.signal });
    end(raw);
    const round = scrubber.json(raw);
    if (request.functions.length === 0) round.toolCalls = [];
    const failure = roundFailure(round);
    if (failure && !isEmptyAfterTool(round, request)) throw failure;
    return round;
  } catch (error) {
    signal?.throwIfAborted();
    throw scrubError(error, await secrets());
  }
}

async function readOutput(
  answer: string,
  schema: z.ZodType | undefined,
  details: { text: string; tokenUsage?: TokenUsage; responseId?: string },
): Promise<{ output: unknown; rawOutput?: unknown }> {
  if (!schema) return { output: answer };
  const result = await validateStrictAnswer(schema, answer);
  if (!result.ok) throw new ModelError("schema_validation", result.error, { ...details, rawOutput: result.raw });
  return { output: result.value, rawOutput: result.raw };
}

function total(usages: (TokenUsage | undefined)[]): TokenUsage | undefined {
  return usages.some(Boolean) ? sumUsage(usages.map((usage) => usage ?? UNKNOWN_USAGE)) : undefined;
}
