import { createPubsubClient } from "@restatedev/pubsub-client";
import { connect } from "@restatedev/restate-sdk-clients";

export const ingress = connect({ url: process.env.BENCH_INGRESS });

/** Restate's own way to stream to a watcher, without its default wait of 1 s between pulls. */
export const pubsub = createPubsubClient(ingress, { name: "pubsub", pullInterval: { milliseconds: 0 } });
