import { WorkflowNotFoundError } from "@temporalio/client";
import { checkEvent } from "../pipeline/check-event.js";
import type { Pipeline } from "../pipeline/definition.js";
import { canonicalJson } from "../protocol/canonical-json.js";
import { findNonJson, jsonBytes } from "../protocol/json.js";
import { MAX_EVENT_BYTES } from "../protocol/limits.js";
import { eventsKeptBy, type SentEvent } from "../protocol/sent-events.js";
import { StageError } from "../protocol/stage-error.js";
import { SIGNAL } from "../protocol/wire.js";
import type { RunRef } from "../temporal/history-pages.js";
import { retryWhileUnavailable } from "../temporal/retries.js";
import { readPlan, readSnapshot, readStart, resetSuccessor } from "../temporal/snapshot.js";
import type { Backend } from "./backend.js";
import { describePipeline } from "./describe.js";
import type { RunLink } from "./run-link.js";

/** How long a worker is given to check an event before it is sent unchecked. The run checks it in any case. */
const CHECK_MS = 3_000;

/** Sends an outside event as a signal, which needs no worker. A mistake is refused first if anything at hand can tell. */
export async function sendEvent(
  link: RunLink,
  known: Pipeline | undefined,
  name: string,
  value: unknown,
): Promise<void> {
  const { temporal } = link.backend;
  let ref = await link.pin();
  const problem = problemOf(name, value) ?? (await check(link.backend, ref, known, { name, value }));
  if (problem) throw new StageError(`The event was not sent: ${problem}`, { code: "invalid_event" });
  for (;;) {
    const run = temporal.workflow.getHandle(ref.workflowId, ref.runId);
    try {
      return await retryWhileUnavailable(() => run.signal(SIGNAL.event, name, value));
    } catch (error) {
      if (!(error instanceof WorkflowNotFoundError)) throw error;
    }
    const runId = await resetSuccessor(temporal, ref);
    if (!runId) break;
    ref = { ...ref, runId };
  }
  const { state } = await readSnapshot(temporal, ref);
  const sent = canonicalJson(value);
  if (eventsKeptBy(state).some((event) => event.name === name && canonicalJson(event.value) === sent)) return;
  throw new StageError(`The event "${name}" came too late: run "${ref.workflowId}" has closed.`, {
    code: "not_waiting",
  });
}

function problemOf(name: unknown, value: unknown): string | undefined {
  if (typeof name !== "string" || !name.isWellFormed()) return "its name must be the path of an eventStage.";
  const nonJson = findNonJson(value, "value");
  if (nonJson) return `${nonJson}, and an event must be plain JSON.`;
  const bytes = jsonBytes(value);
  return bytes > MAX_EVENT_BYTES
    ? `it is ${bytes} bytes, over the limit of ${MAX_EVENT_BYTES}. Send a reference.`
    : undefined;
}

async function check(
  backend: Backend,
  ref: RunRef,
  known: Pipeline | undefined,
  { name, value }: SentEvent,
): Promise<string | undefined> {
  const { pipeline, options, taskQueue } = await readStart(backend.temporal, ref);
  const version = (await readPlan(backend.temporal, ref))?.version ?? options.version;
  if (known?.id === pipeline && known.version === version) return checkEvent(known, name, value);
  const asked = describePipeline(backend, pipeline, {
    version,
    event: { name, value },
    taskQueue,
    timeoutMs: CHECK_MS,
  });
  return (await asked.catch(() => undefined))?.eventProblem;
}
