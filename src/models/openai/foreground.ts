import type { Response, ResponseCreateParams } from "openai/resources/responses/responses";
import { midStream } from "../classify-error.js";
import { ModelError } from "../model-error.js";
import type { RoundRequest } from "../round.js";
import { EventReader } from "./event-reader.js";
import type { ResponsesApi } from "./responses-api.js";

/** Streams a response that ends with its connection. */
export async function streamResponse(
  api: ResponsesApi,
  body: ResponseCreateParams,
  request: RoundRequest,
): Promise<Response> {
  const { signal, onResponseCreated } = request;
  const reader = new EventReader(request);
  let responseId: string | undefined;
  try {
    for await (const event of api.createStream(body, signal)) {
      signal?.throwIfAborted();
      if (responseId === undefined && "response" in event) {
        responseId = event.response.id;
        onResponseCreated?.(responseId);
      }
      const response = reader.read(event);
      if (response) return reader.finish(response, api.source);
    }
    throw new ModelError("transient", `${api.source}: the stream ended before the response did.`);
  } catch (error) {
    throw midStream(error, { responseId, text: reader.text }, reader.started);
  }
}
