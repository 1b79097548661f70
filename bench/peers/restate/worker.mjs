import { once } from "node:events";
import { createServer } from "node:http2";
import { setTimeout as sleep } from "node:timers/promises";
import { createPubsubObject } from "@restatedev/pubsub";
import { createEndpointHandler, service } from "@restatedev/restate-sdk";
import OpenAI from "openai";
import { pubsub } from "./ingress.mjs";

const model = "gpt-5.4-mini";
const { responses } = new OpenAI({ maxRetries: 0 });

async function stream(input, onText = () => {}) {
  let text = "";
  for await (const event of await responses.create({ model, input, stream: true })) {
    if (event.type !== "response.output_text.delta") continue;
    text += event.delta;
    onText(event.delta);
  }
  return text;
}

/** Publishes text at once and in order. What comes while one message is on its way goes with the next. */
async function streamTo(topic, input) {
  let unsent = "";
  let sending = Promise.resolve();
  const send = async () => {
    const text = unsent;
    unsent = "";
    if (text) await pubsub.publish(topic, { text });
  };
  const answer = await stream(input, (delta) => {
    unsent += delta;
    sending = sending.then(send);
  });
  await sending;
  await pubsub.publish(topic, { finished: true });
  return answer;
}

async function fiveTimes(ctx, step) {
  let last;
  for (let stage = 0; stage < 5; stage++) last = await ctx.run(step);
  return last;
}

const bench = service({
  name: "bench",
  handlers: {
    answer: (ctx, { id, prompt }) => ctx.run(() => streamTo(id, prompt)),
    unwatched: (ctx, { prompt }) => ctx.run(() => stream(prompt)),
    wait: (ctx, { prompt }) => ctx.run(() => stream(prompt)),
    fiveModels: (ctx, { prompt }) =>
      fiveTimes(ctx, async () => (await responses.create({ model, input: prompt })).output_text),
    fiveSteps: (ctx) => fiveTimes(ctx, () => ""),
  },
});

/** A standby takes the service's address as soon as it is free, as if behind a load balancer that never errs. */
export async function serve() {
  const { hostname, port } = new URL(process.env.BENCH_SERVICE);
  const handler = createEndpointHandler({ services: [bench, createPubsubObject("pubsub")], logger: () => {} });
  const server = createServer(handler);
  while (!server.listening) {
    try {
      await once(server.listen(Number(port), hostname), "listening");
    } catch (error) {
      if (error.code !== "EADDRINUSE") throw error;
      await sleep(10);
    }
  }
}
