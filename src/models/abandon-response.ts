import pRetry from "p-retry";
import { MISSING_RESPONSE_MS } from "../protocol/limits.js";
import type { Tags } from "../protocol/tags.js";
import type { BackgroundResponses } from "./model.js";
import { ModelError } from "./model-error.js";

/**
 * Cancels a response that no workflow will cancel. It resolves after the first try, and never rejects. If the provider
 * was busy or could not find the response, further tries follow that nobody waits for.
 */
export function abandonResponse(
  responses: Pick<BackgroundResponses, "cancel">,
  responseId: string,
  tags?: Tags,
): Promise<void> {
  return new Promise((firstTryEnded) => {
    const cancel = async (): Promise<void> => {
      try {
        if ((await responses.cancel(responseId, { tags })) === "missing")
          throw new Error(`${responseId} was not found.`);
      } finally {
        firstTryEnded();
      }
    };
    pRetry(cancel, {
      retries: Number.POSITIVE_INFINITY,
      minTimeout: 200,
      maxTimeout: 5_000,
      maxRetryTime: MISSING_RESPONSE_MS,
      shouldRetry: ({ error }) => !ModelError.is(error) || error.retryable,
    }).catch(() => {});
  });
}
