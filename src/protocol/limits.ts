/** Temporal refuses a payload over 2 MiB. The rest is room for what travels with a value, and for a codec. */
export const MAX_PAYLOAD_BYTES = 2_000_000;
/** With external storage a value still has to fit in a worker's memory, several times over. */
export const MAX_STORED_BYTES = 50_000_000;
/** A map's items are written to its run's history, which Temporal ends at 50 MB. */
export const MAX_ITEMS_BYTES = 16_000_000;
/** The size of the pieces in which a long list or text is sent. */
export const PAGE_BYTES = 500_000;
/** A local activity's result counts toward its workflow task's size. A larger one is made by an ordinary activity. */
export const MAX_LOCAL_BYTES = 250_000;
/** Of one outside event. A rerun carries all that its run has received. */
export const MAX_EVENT_BYTES = 250_000;
export const MAX_JSON_DEPTH = 200;
export const MAX_STAGES = 1_000;
export const MAX_ITEMS = 10_000;
export const MAX_CONCURRENCY = 1_000;
export const MAX_ROUNDS = 500;
export const MAX_LOOP_ROUNDS = 1_000;
/** No sleep or timeout is longer. */
export const LONGEST_WAIT_MS = 10 * 365.25 * 86_400_000;
/** Temporal refuses a run's signals after 10,000, and then no response id could be saved. */
export const MAX_SIGNALS = 9_000;
export const OUT_OF_SIGNALS = {
  code: "history_too_large",
  message: "the run is near Temporal's limit of 10,000 signals. Move stages into a pipelineStage, or retry less often.",
} as const;
/** Live text goes to history only while the run has had fewer signals than this, of any kind. */
export const MAX_SIGNALS_FOR_TEXT = 5_000;
/** The reasoning that one attempt records, in UTF-16 units. A run's model stages share `run` equally. */
export const REASONING_CHARS = { stage: 100_000, run: 2_000_000 };
/** The most sources that one attempt records, and the size of one. */
export const MAX_CITATIONS = 100;
export const MAX_CITATION_BYTES = 2_000;
/** The reasoning and citations in a stage's report, which goes into steps' inputs and the run's result. */
export const REPORTED_BYTES = { stage: 50_000, run: 200_000 };
/** A map up to this size runs its items as its own children, and shows their events. */
export const SMALL_MAP = 100;

/** What Temporal allows between a step's own deadline and its own, so that the step can report the timeout. */
export const TIMEOUT_SLACK_MS = 5_000;
/** How long one execution waits for room under a model's `concurrency` or rate limit. Temporal's timeout allows for it. */
export const MODEL_QUEUE_MS = 600_000;
/** How long all the executions of a model round may wait so, besides its `scheduleToCloseTimeout`. */
export const TIME_IN_LINE_MS = 30 * 86_400_000;
/** How long a run waits for a worker with its version: longer than a rolling deploy, or a restart, takes. */
export const VERSION_PATIENCE_MS = 600_000;

/** How long a 404 is not believed. Azure is reported to give one for up to 33 s while a response is alive and billed. */
export const MISSING_RESPONSE_MS = 40_000;

/** How soon after its last beat a worker's lease lapses. */
export const LEASE_TIMEOUT_MS = 1_500;
/** After this Temporal ends a lease, even if no worker is left to do so. A worker that still has calls opens another. */
export const LEASE_LIFE_MS = 600_000;

/**
 * How long a workflow task that died with its worker holds up a run. Less would expire on a busy worker.
 * External storage works inside that task.
 */
export function workflowTaskTimeoutMs(payloadLimit: number): number {
  return payloadLimit > MAX_PAYLOAD_BYTES ? 10_000 : 4_000;
}

export function tooLargeMessage(what: string, bytes: number, limit: number): string {
  const advice =
    limit < MAX_STORED_BYTES
      ? "Pass a reference such as a file name, or give workers and clients external storage (RESTAGE_PAYLOAD_DIR, or dataConverter.externalStorage)."
      : "Pass a reference such as a file name.";
  return `${what} is ${(bytes / 1e6).toFixed(1)} MB (${bytes} bytes), over the limit of ${limit / 1e6} MB. ${advice}`;
}

/** What a session's workflow holds, as JSON. It has to fit in one payload, with room for the next answer. */
export const MAX_SESSION_BYTES = 1_500_000;
/** How many messages may wait for their turn in one session. */
export const MAX_QUEUED_MESSAGES = 100;
