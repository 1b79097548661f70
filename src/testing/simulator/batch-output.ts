import { randomUUID } from "node:crypto";
import type { InputLine } from "./batch-input.js";
import type { LineAnswer } from "./batch-line.js";
import { Dice } from "./dice.js";
import { newId } from "./script.js";

const UNFINISHED = {
  expired: { code: "batch_expired", message: "The batch expired before this request was answered." },
  cancelled: { code: "batch_cancelled", message: "The batch was cancelled before this request was answered." },
};

export function answeredLine({ custom_id }: InputLine, { status, body }: LineAnswer): object {
  const response = { status_code: status, request_id: randomUUID(), body };
  return { id: newId("batch_req_"), custom_id, response, error: null };
}

export function unfinishedLine({ custom_id }: InputLine, why: keyof typeof UNFINISHED): object {
  return { id: newId("batch_req_"), custom_id, response: null, error: UNFINISHED[why] };
}

/** A file of these lines. Two or more are never in the order given, so a reader that relies on it fails every time. */
export function shuffledFile(lines: object[]): Buffer {
  const dice = new Dice(`${lines.length}`);
  const texts = lines.map((line): Buffer => Buffer.from(`${JSON.stringify(line)}\n`));
  // Sattolo's shuffle, which leaves nothing in its place.
  for (let last = texts.length - 1; last > 0; last--) {
    const other = dice.between(0, last - 1);
    // Both indexes are in range.
    [texts[last], texts[other]] = [texts[other] as Buffer, texts[last] as Buffer];
  }
  return Buffer.concat(texts);
}

export function batchUsage(answers: LineAnswer[]): object {
  const sum = (kind: "input" | "output" | "cacheRead" | "reasoning"): number =>
    answers.reduce((total, { entry }) => total + (entry?.usage[kind] ?? 0), 0);
  return {
    input_tokens: sum("input"),
    output_tokens: sum("output"),
    total_tokens: sum("input") + sum("output"),
    input_tokens_details: { cached_tokens: sum("cacheRead") },
    output_tokens_details: { reasoning_tokens: sum("reasoning") },
  };
}
