import { z } from "zod";
import { ApiError, parseBody } from "./api-error.js";
import type { Exchange } from "./exchange.js";
import type { SimulatedFile } from "./file-store.js";
import { listPage } from "./list-page.js";
import type { Provider } from "./provider.js";
import { lifeSeconds } from "./request-fields.js";

const MAX_BYTES = 200_000_000;

const upload = z.object({
  file: z.file(),
  purpose: z.literal("batch", "the simulator keeps only files for batches"),
  "expires_after[seconds]": z.string().transform(Number).pipe(lifeSeconds).optional(),
});

function fileObject({ id, purpose, filename, content, createdAt, expiresAt }: SimulatedFile): object {
  return {
    object: "file",
    id,
    purpose,
    filename,
    bytes: content.length,
    created_at: createdAt,
    expires_at: expiresAt,
    status: "processed",
    status_details: null,
  };
}

export async function uploadFile({ files, faults }: Provider, exchange: Exchange): Promise<void> {
  const { file, purpose, "expires_after[seconds]": life } = parseBody(upload, await exchange.readForm());
  const maxBytes = faults.batch?.maxBytes ?? MAX_BYTES;
  if (file.size > maxBytes) throw new ApiError({ status: 413, message: `A file may have ${maxBytes} bytes at most.` });
  const content = Buffer.from(await file.arrayBuffer());
  exchange.json(fileObject(files.add({ apiKey: exchange.apiKey, filename: file.name, purpose, content }, life)));
}

export function getFile({ files }: Provider, exchange: Exchange): void {
  exchange.json(fileObject(files.get(exchange.apiKey, exchange.record.objectId)));
}

export function readFile({ files }: Provider, exchange: Exchange): void {
  exchange.bytes(files.get(exchange.apiKey, exchange.record.objectId).content);
}

export function deleteFile({ files }: Provider, exchange: Exchange): void {
  const { id } = files.get(exchange.apiKey, exchange.record.objectId);
  files.files.delete(id);
  exchange.json({ object: "file", deleted: true, id });
}

export function listFiles({ files }: Provider, exchange: Exchange): void {
  const purpose = exchange.query.get("purpose");
  const own = [...files.files.keys()].flatMap((id) => files.find(exchange.apiKey, id) ?? []);
  const listed = own.filter((file) => !purpose || file.purpose === purpose).reverse();
  exchange.json(listPage(listed, exchange.query, { usual: 10_000, most: 10_000 }, fileObject));
}
