// An order that waits for its payment and a cool-off, and is taken back if it cannot be shipped.
//
//   restage dev examples/order.ts
//   restage run order --id order-1 --input '{"sku":"lamp","coolOff":"10s"}'
//   restage send order-1 paid --value '{"paymentId":"pay_1"}'
import { eventStage, input, pipeline, StageError, sleepStage, stage } from "restage";
import { z } from "zod";

/** Stands for a service that acts once for each key. */
function shop(action: string, key: string): string {
  console.log(`shop: ${action} (key ${key})`);
  return action;
}

const placed = input(z.object({ sku: z.string(), coolOff: z.enum(["1s", "10s", "24h"]).default("24h") }));

const reserve = stage("reserve", {
  needs: { placed },
  run: ({ placed }, { idempotencyKey }) => shop(`reserve ${placed.sku}`, idempotencyKey),
  undo: (_, { placed }, { idempotencyKey }) => shop(`release ${placed.sku}`, idempotencyKey),
});

const paid = eventStage("paid", { needs: { reserve }, schema: z.object({ paymentId: z.string() }), timeout: "3 days" });

const capture = stage("capture", {
  needs: { paid },
  run: ({ paid }, { idempotencyKey }) => shop(`capture ${paid.paymentId}`, idempotencyKey),
  undo: (_, { paid }, { idempotencyKey }) => shop(`refund ${paid.paymentId}`, idempotencyKey),
});

const coolOff = sleepStage("cool-off", { needs: { placed, capture }, for: ({ placed }) => placed.coolOff });

const ship = stage("ship", {
  needs: { placed, coolOff },
  run({ placed }, { idempotencyKey }) {
    if (placed.sku === "piano") throw new StageError("No carrier takes a piano.", { code: "no_carrier" });
    return shop(`ship ${placed.sku}`, idempotencyKey);
  },
});

export const order = pipeline("order", { version: "1", input: placed, output: ship });
