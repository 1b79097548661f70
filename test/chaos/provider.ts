import { subscribe, unsubscribe } from "node:diagnostics_channel";
import type { IncomingHttpHeaders, IncomingMessage } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { type RequestRecord, type SimulatedRequest, startSimulator } from "restage/testing";
import { latch } from "../support/watch.js";
import type { Dice } from "./dice.js";
import type { Job } from "./jobs.js";
import { jobIdOf, replyTo, unmarked } from "./workload.js";

const HTTP_REQUESTS = "http.server.request.start";

/** The name of the process that made a request. */
export const callerOf = (headers: IncomingHttpHeaders) => `${headers["x-caller"]}`;

export type Provider = Awaited<ReturnType<typeof startProvider>>;

/** The simulator with its faults: 429s and 5xx, slow ids, brief 404s, and responses that fail half way. */
export async function startProvider(dice: Dice, jobs: Job[]) {
  const sim = await startSimulator();
  const stops = new Map(jobs.map(({ id, stop }) => [id, stop]));
  const mended = new Set<string>();
  const releases = new Map(jobs.map(({ id }) => [id, latch()]));
  /** The last requests whose answers wait for a cancel, or for `release`. */
  const held = new Set<SimulatedRequest>();
  const holding = new Set<string>();
  const idDelays = new Map<SimulatedRequest, number>();
  const idsSent: Promise<unknown>[] = [];

  const refusal = (label: string) =>
    dice.chance(`refuse ${label}`, 0.06)
      ? { status: dice.pick(`status ${label}`, [429, 429, 500, 502, 503]), retryAfterMs: 200 }
      : undefined;

  const missingUntil = new Map<string | undefined, number>();
  /** Some responses give 404 for a while from their first read or cancel, as if they had not yet reached a replica. */
  function notFound({ responseId, at }: RequestRecord) {
    if (!missingUntil.has(responseId)) {
      const label = `missing ${missingUntil.size}`;
      missingUntil.set(responseId, dice.chance(label, 0.2) ? at + dice.between(`${label} for`, 300, 5_000) : 0);
    }
    const missing = at < (missingUntil.get(responseId) ?? 0);
    return missing ? { status: 404, message: `Response with id '${responseId}' not found.` } : undefined;
  }

  let reads = 0;
  sim.faults = {
    httpError: (record) => (record.kind === "create" ? undefined : (notFound(record) ?? refusal(`read ${reads++}`))),
  };

  let responses = 0;
  sim.reply((request) => {
    const id = jobIdOf(request);
    const label = `${unmarked(request.user)} ${request.round} ${request.metadata.restage_attempt}`;
    const httpError = refusal(label);
    if (httpError) return { httpError };
    const { reply, last } = replyTo(request, `#${responses++}`, mended.has(id));
    const stop = last && !mended.has(id) ? stops.get(id) : undefined;
    // Of a map's items only the second is refused, so that the first leaves something to reuse.
    if (stop === "quota" && !request.user.endsWith(" a note")) {
      return { httpError: { status: 429, code: "insufficient_quota" } };
    }

    // A provider takes a while to send the id, and that is the window in which a kill costs a response.
    const [least, most] = dice.chance(`slow id ${label}`, 0.03) ? [3_000, 8_000] : [0, 150];
    idDelays.set(request, dice.between(`id ${label}`, least, most));
    const paced = { ...reply, chunkDelayMs: reply.chunks ? 100 : 20, holdId: sleep(idDelays.get(request)) };
    idsSent.push(paced.holdId);
    if (stop === "hold" || stop === "terminate" || stop?.startsWith("cancel")) {
      held.add(request);
      holding.add(id);
      return { ...paced, hold: { afterChunks: 4, until: releases.get(id) as Promise<void> } };
    }
    if (dice.chance(`fail ${label}`, 0.03)) return { ...paced, streamError: { code: "server_error", afterChunks: 3 } };
    return paced;
  });

  /** Every read and cancel, with the key that it came with. The simulator's own record has no headers. */
  const accesses: { responseId: string; caller: string; authorization?: string }[] = [];
  function noteAccess(message: unknown) {
    const { url = "", headers } = (message as { request: IncomingMessage }).request;
    const responseId = /\/responses\/(\w+)/.exec(url)?.[1];
    if (responseId) accesses.push({ responseId, caller: callerOf(headers), authorization: headers.authorization });
  }
  subscribe(HTTP_REQUESTS, noteAccess);

  return {
    sim,
    accesses,
    idDelayOf: (request: SimulatedRequest) => idDelays.get(request) ?? 0,
    /** The responses of a job that are held half way. */
    heldFor: (id: string) =>
      holding.has(id) ? sim.ledger.filter(({ request }) => held.has(request) && jobIdOf(request) === id) : [],
    /** From now on the job's requests are answered like any other. */
    mend: (id: string) => mended.add(id),
    release: (id: string) => releases.get(id)?.release(),

    /** A worker that woke late, or that waits for a slow id, may still cancel a response of a run that has closed. */
    async untilQuiet() {
      await Promise.all(idsSent);
      for (let seen = -1, rounds = 0; seen !== sim.requests.length && rounds < 10; rounds++) {
        seen = sim.requests.length;
        await sleep(4_000);
      }
    },

    async [Symbol.asyncDispose]() {
      unsubscribe(HTTP_REQUESTS, noteAccess);
      await sim.close();
    },
  };
}
