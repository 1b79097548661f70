// Workers' throttles against a provider, on a clock of their own, so that an hour takes milliseconds.
import { Throttle } from "../../activities/rate-limits/throttle.js";
import { readRateLimits } from "../../src/models/rate-limit-headers.js";
import { Dice } from "../../src/testing/simulator/dice.js";
import type { RateLimiter } from "../../src/testing/simulator/rate-limiter.js";

export interface Crowd {
  seed: number;
  provider: Pick<RateLimiter, "judge">;
  calls: number;
  workers: number;
  /** The least and the most tokens of a call. */
  tokens?: [number, number];
  /** How long the headers of an accepted request take. Default: as long as a refusal. */
  replyMs?: number;
  /** The time between the arrivals of calls. */
  everyMs?: number;
  /** Temporal answers only this often. */
  stallMs?: number;
}

/** Sends every call until it is accepted. A refused call comes back to any worker, as it does through Temporal. */
export function sendAll({
  seed,
  provider,
  calls,
  workers,
  tokens = [10, 10],
  replyMs = 0,
  everyMs = 25,
  stallMs = 0,
}: Crowd) {
  const dice = new Dice(`${seed}`);
  const agenda: { at: number; act(): void }[] = [];
  const lines = Array.from({ length: workers }, () => ({ throttle: new Throttle(), waiting: [], wakeAt: -1 }));
  const totals = { ms: 0, refusals: 0, tokens: 0, held: 0 };
  let now = 0;

  function after(ms: number, act: () => void) {
    const at = now + Math.ceil(ms);
    agenda.splice(agenda.findLastIndex((entry) => entry.at > at) + 1, 0, { at, act });
  }

  function advance(line) {
    while (line.waiting.length > 0) {
      const waitMs = line.throttle.waitMs(now, { tokens: line.waiting[0].size, isBatchRow: false });
      if (waitMs > 0) {
        const wakeAt = now + Math.ceil(waitMs);
        if (line.wakeAt <= now || wakeAt < line.wakeAt) {
          line.wakeAt = wakeAt;
          after(waitMs, () => advance(line));
        }
        return;
      }
      const { size, since } = line.waiting.shift();
      if (now > since) totals.held++;
      const ticket = line.throttle.take(now, size, now > since);
      // A stall holds up every request that is being announced, and then lets them all go.
      after(dice.between(10, 100) + (stallMs && stallMs - (now % stallMs)), () => hold(line, ticket));
    }
  }

  function hold(line, ticket) {
    const ready = line.throttle.ready(now, ticket);
    advance(line);
    after(ready.at - now, () => (line.throttle.isOvertaken(now, ready) ? hold : send)(line, ready));
  }

  function send(line, ticket) {
    const { headers, refusal } = provider.judge({ key: "key", model: "model", tokens: ticket.tokens }, now);
    if (refusal) totals.refusals++;
    else Object.assign(totals, { ms: now, tokens: totals.tokens + ticket.tokens });
    after(dice.between(10, 100) + (refusal ? 0 : replyMs), () => {
      const rateLimits = readRateLimits(new Map(Object.entries(headers)));
      if (refusal) {
        line.throttle.refused(now, ticket, { ...refusal, rateLimits }, dice.between(0, 99) / 100);
        after(refusal.retryAfterMs ?? 100, () => arrive(ticket.tokens));
      } else {
        line.throttle.accepted(ticket, rateLimits ?? {});
        line.throttle.served();
      }
      advance(line);
    });
  }

  function arrive(size: number) {
    const line = dice.pick(lines);
    line.waiting.push({ size, since: now });
    advance(line);
  }

  for (let call = calls - 1; call >= 0; call--) after(call * everyMs, () => arrive(dice.between(...tokens)));
  for (let next = agenda.pop(); next; next = agenda.pop()) {
    now = next.at;
    if (totals.refusals > calls * 20) throw new Error("The calls are refused without end.");
    next.act();
  }
  return totals;
}
