import { once } from "node:events";
import { createServer } from "node:http";

const STOP_REASONS = { max_output_tokens: "max_tokens" };

function blocks(reply) {
  const text = reply.json === undefined ? (reply.text ?? reply.refusal) : JSON.stringify(reply.json);
  const chunks = reply.chunks ?? (text ? [text] : []);
  const thought = (thinking) => [
    { type: "thinking", thinking: "" },
    [
      { type: "thinking_delta", thinking },
      { type: "signature_delta", signature: "signed" },
    ],
  ];
  return [
    ...(reply.reasoning ? [thought(reply.reasoning)] : []),
    ...(chunks.length > 0 ? [[{ type: "text", text: "" }, chunks.map((text) => ({ type: "text_delta", text }))]] : []),
    ...(reply.laterReasoning ? [thought(reply.laterReasoning)] : []),
    ...(reply.toolCalls ?? []).map(({ name, arguments: input }, index) => [
      { type: "tool_use", id: `toolu_${index}`, name, input: {} },
      [{ type: "input_json_delta", partial_json: typeof input === "string" ? input : JSON.stringify(input) }],
    ]),
  ];
}

/** A stand-in for Anthropic's Messages API that takes the simulator's replies and keeps a ledger like its own. */
export async function startAnthropic() {
  const replies = [];
  const ledger = [];
  const requests = [];
  const server = createServer(async (request, response) => {
    const body = JSON.parse(Buffer.concat(await request.toArray()).toString());
    const reply = replies.shift() ?? { text: "Hello." };
    requests.push({ body });
    if (reply.httpError) {
      const { status, code, message = "Refused.", retryAfterMs } = reply.httpError;
      response.writeHead(status, retryAfterMs ? { "retry-after-ms": retryAfterMs } : {});
      response.end(JSON.stringify({ type: "error", error: { type: code ?? "api_error", message } }));
      return;
    }
    const toolResults = body.messages
      .flatMap(({ content }) => content)
      .filter(({ type }) => type === "tool_result")
      .map(({ content }) => ({ output: content }));
    const entry = { request: { body, toolResults }, status: "in_progress", usage: { input: 15, output: 7 } };
    ledger.push(entry);
    response.on("close", () => {
      entry.status = response.writableEnded ? "completed" : "cancelled";
    });

    const send = (event) => response.write(`event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`);
    const usage = { input_tokens: 3, cache_read_input_tokens: 10, cache_creation_input_tokens: 2, output_tokens: 7 };
    response.writeHead(200, { "content-type": "text/event-stream" });
    send({ type: "message_start", message: { id: "msg_1", model: body.model, role: "assistant", usage } });
    for (const [index, [content_block, deltas]] of blocks(reply).entries()) {
      send({ type: "content_block_start", index, content_block });
      for (const delta of deltas) send({ type: "content_block_delta", index, delta });
      send({ type: "content_block_stop", index });
    }
    await reply.hold?.until;
    if (reply.streamError) send({ type: "error", error: { type: reply.streamError.code, message: "Failed." } });
    else if (!reply.endEarly) {
      const stop = reply.refusal ? "refusal" : reply.toolCalls ? "tool_use" : "end_turn";
      send({ type: "message_delta", delta: { stop_reason: STOP_REASONS[reply.incomplete] ?? stop }, usage });
      send({ type: "message_stop" });
    }
    response.end();
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return {
    url: `http://127.0.0.1:${server.address().port}/v1`,
    ledger,
    requests,
    next: (...more) => replies.push(...more),
    close: () => server.close().closeAllConnections(),
  };
}
