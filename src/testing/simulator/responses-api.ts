import { ApiError, badRequest, parseBody } from "./api-error.js";
import type { Segment } from "./conversation.js";
import type { Exchange } from "./exchange.js";
import type { Faults } from "./options.js";
import type { Provider } from "./provider.js";
import { itemsToSegments, type ResponsesBody, responsesBody, responsesPrompt } from "./responses-request.js";
import { StoredResponse } from "./stored-response.js";

const MINUTE_MS = 60_000;

function withFaults(body: ResponsesBody, faults: Faults): ResponsesBody {
  if (faults.include && body.store !== false && body.include?.includes("reasoning.encrypted_content")) {
    throw badRequest("Encrypted content cannot be requested for a stored response.", "include");
  }
  if (faults.summary && body.reasoning?.summary) {
    throw badRequest(
      "Only a verified organization gets reasoning summaries.",
      "reasoning.summary",
      "unsupported_value",
    );
  }
  const applied = { ...body };
  for (const setting of ["background", "store"] as const) {
    if (faults[setting] === "ignore") applied[setting] = false;
    if (faults[setting] === "refuse" && body[setting]) {
      throw badRequest(`This server does not support '${setting}'.`, setting, "unsupported_parameter");
    }
  }
  return faults.stream === "ignore" ? { ...applied, stream: false } : applied;
}

function earlierConversation({ responses }: Provider, id: string | null | undefined): Segment[] {
  if (!id) return [];
  const previous = responses.get(id);
  if (!previous || previous.body.store === false) {
    const message = `Previous response with id '${id}' not found.`;
    throw badRequest(message, "previous_response_id", "previous_response_not_found");
  }
  if (previous.generation.running) {
    throw badRequest(`Previous response with id '${id}' has not finished.`, "previous_response_id");
  }
  return previous.conversation();
}

function requested({ responses, options }: Provider, { record }: Exchange): StoredResponse {
  const response = responses.get(record.responseId ?? "");
  const ttlMs = response?.body.store === false ? (options.unstoredTtlMs ?? 10 * MINUTE_MS) : Infinity;
  if (response && Date.now() < (response.endedAt ?? Infinity) + ttlMs) return response;
  throw new ApiError({ status: 404, message: `Response with id '${record.responseId}' not found.` });
}

/** Keepalives count up on their own, from 0 on each connection, so a reader that takes one for a cursor goes wrong. */
function keepAlive({ options }: Provider, exchange: Exchange): () => void {
  let sent = 0;
  const send = (): void => exchange.send(JSON.stringify({ type: "keepalive", sequence_number: sent++ }), "keepalive");
  const timer = setInterval(send, options.keepaliveMs ?? 30_000);
  exchange.onClose(() => clearInterval(timer));
  return send;
}

function sendEvents(provider: Provider, exchange: Exchange, response: StoredResponse): void {
  const after = exchange.record.startingAfter ?? -1;
  exchange.openStream();
  keepAlive(provider, exchange);
  const stop = response.events.read({
    event(event, sequence_number) {
      if (sequence_number <= after) return;
      exchange.send(JSON.stringify({ ...event, sequence_number }), event.type);
      if ("delta" in event) exchange.countDelta(provider.faults);
    },
    end: () => exchange.end(),
  });
  exchange.onClose(stop);
}

export async function createResponse(provider: Provider, exchange: Exchange): Promise<void> {
  await exchange.readBody();
  const body = withFaults(parseBody(responsesBody, exchange.body), provider.faults);
  const conversation = [...earlierConversation(provider, body.previous_response_id), ...itemsToSegments(body.input)];
  const generation = await provider.accept(responsesPrompt(body, conversation), "resp_", exchange);
  const response = new StoredResponse(generation, body, conversation, () => provider.faults);
  if (body.background || body.store !== false) provider.responses.set(generation.entry.id, response);
  const queued = response.snapshot();
  generation.start(response);
  if (!body.background) exchange.onClose(() => generation.cancel());
  if (!(await exchange.survives(generation.reply))) return;
  if (body.stream) return sendEvents(provider, exchange, response);
  if (body.background) return exchange.json(queued);
  await generation.finished;
  exchange.json(response.snapshot());
}

export function pollResponse(provider: Provider, exchange: Exchange): void {
  exchange.json(requested(provider, exchange).snapshot());
}

export function resumeStream(provider: Provider, exchange: Exchange): void {
  const response = requested(provider, exchange);
  const { restream } = provider.faults;
  if (!Number.isInteger(exchange.record.startingAfter ?? 0)) {
    throw badRequest("Invalid 'starting_after': expected an integer.", "starting_after", "invalid_type");
  }
  if (!response.body.background || !response.body.stream) {
    throw badRequest("Only a response created with 'background' and 'stream' can be streamed.", "stream");
  }
  if (
    restream === "refuse" ||
    Date.now() - response.createdAt >= (provider.options.restreamWindowMs ?? 5 * MINUTE_MS)
  ) {
    throw badRequest("This response is too old to be streamed.", "stream");
  }
  if (restream === undefined) {
    sendEvents(provider, exchange, response);
    return;
  }
  exchange.openStream();
  if (restream === "empty") exchange.end();
  if (restream === "keepalives") {
    const sendKeepalive = keepAlive(provider, exchange);
    sendKeepalive();
  }
}

export function cancelResponse(provider: Provider, exchange: Exchange): void {
  const response = requested(provider, exchange);
  const { generation } = response;
  const { cancelLagMs } = provider.faults;
  generation.entry.cancelRequests++;
  if (!response.body.background) throw badRequest("Only a background response can be cancelled.");
  if (!generation.running && generation.entry.status !== "cancelled") {
    throw badRequest(`Cannot cancel a ${generation.entry.status} response.`);
  }
  if (cancelLagMs) setTimeout(() => generation.cancel(), cancelLagMs).unref();
  else generation.cancel();
  exchange.json(response.snapshot());
}
