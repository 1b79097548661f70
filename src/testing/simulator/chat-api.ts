import { ApiError, parseBody } from "./api-error.js";
import { ChatCompletion } from "./chat-completion.js";
import { chatBody, chatPrompt } from "./chat-request.js";
import type { Exchange } from "./exchange.js";
import type { Provider } from "./provider.js";

export async function createChatCompletion(provider: Provider, exchange: Exchange): Promise<void> {
  await exchange.readBody();
  const body = parseBody(chatBody, exchange.body);
  const generation = await provider.accept(chatPrompt(body), "chatcmpl-", exchange);
  const completion = new ChatCompletion(generation, body.stream_options?.include_usage ?? false);
  generation.start(completion);
  exchange.onClose(() => generation.cancel());
  if (!(await exchange.survives(generation.reply))) return;
  if (!body.stream || provider.faults.stream === "ignore") {
    await generation.finished;
    if (generation.error) throw new ApiError(generation.error);
    return exchange.json(completion.snapshot());
  }
  exchange.openStream();
  completion.chunks.read({
    event({ data, isDelta }) {
      exchange.send(JSON.stringify(data));
      if (isDelta) exchange.countDelta(provider.faults);
    },
    end() {
      if (!generation.error) exchange.send("[DONE]");
      exchange.end();
    },
  });
}
