import type { IncomingHttpHeaders } from "node:http";
import { ApiError, badRequest, errorBody, errorDetails, parseBody } from "./api-error.js";
import type { InputLine } from "./batch-input.js";
import { ChatCompletion } from "./chat-completion.js";
import { chatBody, chatPrompt } from "./chat-request.js";
import type { Prompt } from "./conversation.js";
import type { Generation, Writer } from "./generation.js";
import type { LedgerEntry } from "./ledger.js";
import type { Faults } from "./options.js";
import type { SimulatedRequest } from "./reply.js";
import { itemsToSegments, responsesBody, responsesPrompt } from "./responses-request.js";
import { StoredResponse } from "./stored-response.js";

/** What a line needs of the provider. */
export interface LineHost {
  faults: Faults;
  acceptLine(prompt: Prompt, idPrefix: string, sent: Pick<SimulatedRequest, "body" | "headers">): Promise<Generation>;
}

export interface LineAnswer {
  status: number;
  body: object;
  /** What the line costs, if the model worked on it. */
  entry?: LedgerEntry;
}

interface Work {
  generation: Generation;
  writer: Writer & { snapshot(): object };
}

/**
 * Answers one line of a batch as its endpoint would, without billing it: only an answer that the batch keeps is billed.
 * `onStart` gets the generation, for the batch to cancel.
 */
export async function answerLine(
  provider: LineHost,
  line: InputLine,
  headers: IncomingHttpHeaders,
  onStart: (generation: Generation) => void,
): Promise<LineAnswer> {
  let entry: LedgerEntry | undefined;
  try {
    const { generation, writer } = await prepare(provider, line, headers);
    entry = generation.entry;
    generation.start(writer);
    onStart(generation);
    await generation.finished;
    // A response says in its own status that it failed.
    if (generation.error && writer instanceof ChatCompletion) throw new ApiError(generation.error);
    return { status: 200, body: writer.snapshot(), entry };
  } catch (error) {
    const details = errorDetails(error);
    return { status: details.status, body: { error: errorBody(details) }, entry };
  }
}

async function prepare(provider: LineHost, line: InputLine, headers: IncomingHttpHeaders): Promise<Work> {
  const sent = { body: line.body, headers };
  if (line.url === "/v1/chat/completions") {
    const generation = await provider.acceptLine(chatPrompt(parseBody(chatBody, line.body)), "chatcmpl-", sent);
    return { generation, writer: new ChatCompletion(generation, false) };
  }
  const body = parseBody(responsesBody, line.body);
  // Nothing says that OpenAI takes these in a batch, so code that is tested here must not rely on them.
  for (const setting of ["background", "previous_response_id"] as const) {
    if (body[setting]) throw badRequest(`A batch does not support '${setting}'.`, setting, "unsupported_parameter");
  }
  const conversation = itemsToSegments(body.input);
  const generation = await provider.acceptLine(responsesPrompt(body, conversation), "resp_", sent);
  return { generation, writer: new StoredResponse(generation, body, conversation, () => provider.faults) };
}
