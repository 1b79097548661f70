import { getBOMEncoding } from "@exodus/bytes/encoding-lite.js";

/** A small file's text: UTF-8, or UTF-16 with a byte order mark. It throws for anything else. */
export function decodeText(bytes: Uint8Array): string {
  return new TextDecoder(getBOMEncoding(bytes) ?? "utf-8", { fatal: true }).decode(bytes);
}
