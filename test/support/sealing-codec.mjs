import { createCipheriv, createDecipheriv, randomBytes } from "node:crypto";
import proto from "@temporalio/proto";

/** The detail of an activity that is cancelled before it starts. Any other payload that is not sealed is a leak. */
const WRITTEN_BY_THE_SERVER = '"ACTIVITY_ID_NOT_STARTED"';

/** Encrypts each payload and binds it to its context, so that decoding with the wrong context throws. */
export function sealingCodec(key = randomBytes(32)) {
  const { Payload } = proto.temporal.api.common.v1;
  const bound = (context) =>
    Buffer.from(JSON.stringify([context?.type, context?.workflowId, context?.activityId, context?.isLocal]));
  return {
    encode: async (payloads, context) =>
      payloads.map((payload) => {
        const iv = randomBytes(12);
        const cipher = createCipheriv("aes-256-gcm", key, iv).setAAD(bound(context));
        const sealed = Buffer.concat([cipher.update(Payload.encode(payload).finish()), cipher.final()]);
        return {
          metadata: { encoding: Buffer.from("binary/sealed") },
          data: Buffer.concat([iv, cipher.getAuthTag(), sealed]),
        };
      }),
    decode: async (payloads, context) =>
      payloads.map((payload) => {
        const { data } = payload;
        if (Buffer.from(data).toString() === WRITTEN_BY_THE_SERVER) return payload;
        const decipher = createDecipheriv("aes-256-gcm", key, data.subarray(0, 12)).setAAD(bound(context));
        decipher.setAuthTag(data.subarray(12, 28));
        return Payload.decode(Buffer.concat([decipher.update(data.subarray(28)), decipher.final()]));
      }),
  };
}
