import OpenAI from "openai";
import { onTestFinished } from "vitest";
import { type SimulatorOptions, startSimulator } from "../../src/testing/simulator/index.js";

/** A simulator for one test, and the real SDK pointed at it. */
export async function simulatedOpenai(options?: SimulatorOptions) {
  const sim = await startSimulator(options);
  onTestFinished(() => sim.close());
  return { sim, openai: new OpenAI({ baseURL: sim.url, apiKey: "test-key", maxRetries: 0 }) };
}

export const ask = { model: "gpt-5.4", input: "Where is my order?" };
export const backgroundStream = { ...ask, background: true, stream: true } as const;
export const never = new Promise(() => {});

export function gate() {
  let open = () => {};
  const until = new Promise<void>((resolve) => {
    open = resolve;
  });
  return { until, open };
}

export async function collect<T>(stream: AsyncIterable<T> | Promise<AsyncIterable<T>>, stopAt?: (event: T) => boolean) {
  const events: T[] = [];
  for await (const event of await stream) {
    events.push(event);
    if (stopAt?.(event)) break;
  }
  return events;
}

export const deltas = (events) => events.filter((e) => e.type === "response.output_text.delta").map((e) => e.delta);

/** Event types without their prefix, and with each run of equal ones as one. */
export const outline = (events) =>
  events.map((e) => e.type.replace("response.", "")).filter((type, i, all) => type !== all[i - 1]);
