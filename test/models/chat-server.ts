import { once } from "node:events";
import { createServer } from "node:http";
import { chatCompletions } from "restage";
import { onTestFinished } from "vitest";

export const whole = (message, { finish_reason = "stop", ...rest } = {}) => ({
  body: { choices: [{ index: 0, message: { role: "assistant", ...message }, finish_reason }], ...rest },
});
export const delta = (delta, finish_reason = null) => ({ choices: [{ index: 0, delta, finish_reason }] });
export const streamed = (...events) => ({ events: [...events, "[DONE]"] });

/** A server that gives these replies in turn, each a `body` with a `status` or a list of `events`. */
export async function chatServer(...replies) {
  const sent = [];
  const text = (value) => (typeof value === "string" ? value : JSON.stringify(value));
  const server = createServer(async (request, response) => {
    const { status = 200, body, events, staysOpen } = replies[Math.min(sent.length, replies.length - 1)];
    sent.push(JSON.parse(Buffer.concat(await request.toArray()).toString()));
    response.writeHead(status, { "content-type": events ? "text/event-stream" : "application/json" });
    response[staysOpen ? "write" : "end"](
      events ? events.map((event) => `data: ${text(event)}\n\n`).join("") : text(body),
    );
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close().closeAllConnections());
  const baseURL = `http://127.0.0.1:${server.address().port}/v1`;
  const model = (name = "qwen3", options = {}) =>
    chatCompletions(name, { baseURL, stream: Boolean(replies[0].events), ...options });
  return { sent, baseURL, model };
}

/** The response or the error that these replies lead to, with what was sent and what the callbacks heard. */
export async function outcomeOf(replies, request = {}) {
  const { model, sent } = await chatServer(...[replies].flat());
  const heard = { text: [], reasoning: [], citations: [] };
  const outcome = await model()
    .respond({
      userMessage: "Hello",
      onTextDelta: (chunk) => heard.text.push(chunk),
      onReasoningDelta: (chunk) => heard.reasoning.push(chunk),
      onCitation: (citation) => heard.citations.push(citation),
      ...request,
    })
    .catch((error) => error);
  return { ...outcome, message: outcome.message, sent, heard };
}
