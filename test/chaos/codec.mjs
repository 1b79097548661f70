import { sealingCodec } from "../support/sealing-codec.mjs";

/** With `CHAOS_KEY`, which the workers inherit, every payload is encrypted. */
export function dataConverter() {
  const key = process.env.CHAOS_KEY;
  return key ? { payloadCodecs: [sealingCodec(Buffer.from(key, "hex"))] } : undefined;
}
