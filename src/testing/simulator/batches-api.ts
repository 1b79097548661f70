import { z } from "zod";
import { ApiError, badRequest, parseBody } from "./api-error.js";
import { Batch } from "./batch.js";
import type { Exchange } from "./exchange.js";
import { listPage } from "./list-page.js";
import type { Provider } from "./provider.js";
import { lifeSeconds, sharedFields } from "./request-fields.js";

const batchBody = z.object({
  input_file_id: z.string(),
  endpoint: z.enum(["/v1/responses", "/v1/chat/completions"]),
  completion_window: z.literal("24h"),
  metadata: sharedFields.metadata,
  output_expires_after: z.object({ anchor: z.literal("created_at"), seconds: lifeSeconds }).optional(),
});

function requested({ batches }: Provider, { apiKey, record }: Exchange): Batch {
  const batch = batches.find((batch) => batch.id === record.objectId && batch.apiKey === apiKey);
  if (!batch) throw new ApiError({ status: 404, message: `There is no batch ${record.objectId}.` });
  return batch;
}

/** There is no idempotency key: the same submission twice is two batches, and both are billed. */
export async function createBatch(provider: Provider, exchange: Exchange): Promise<void> {
  await exchange.readBody();
  const { input_file_id, endpoint, metadata = null, output_expires_after } = parseBody(batchBody, exchange.body);
  const file = provider.files.find(exchange.apiKey, input_file_id);
  if (file?.purpose !== "batch") throw badRequest(`There is no input file ${input_file_id}.`, "input_file_id");
  const outputLifeSeconds = output_expires_after?.seconds;
  const batch = new Batch(provider, { file, endpoint, metadata, outputLifeSeconds, headers: exchange.headers });
  const submitted = batch.snapshot();
  provider.batches.push(batch);
  exchange.record.objectId = batch.id;
  void batch.run();
  if (await exchange.survives(provider.faults.batch?.submission?.(batch) ?? {})) exchange.json(submitted);
}

export function getBatch(provider: Provider, exchange: Exchange): void {
  exchange.json(requested(provider, exchange).snapshot());
}

export function cancelBatch(provider: Provider, exchange: Exchange): void {
  const batch = requested(provider, exchange);
  if (batch.isOver)
    throw new ApiError({ status: 409, message: `A batch that is ${batch.status} cannot be cancelled.` });
  batch.cancel();
  exchange.json(batch.snapshot());
}

export function listBatches({ batches, faults }: Provider, exchange: Exchange): void {
  const seenUntil = Date.now() - (faults.batch?.listLagMs ?? 0);
  const listed = batches.filter(({ apiKey, createdAt }) => apiKey === exchange.apiKey && createdAt <= seenUntil);
  exchange.json(listPage(listed.reverse(), exchange.query, { usual: 20, most: 100 }, (batch) => batch.snapshot()));
}
