import type { Duration, RetryPolicy } from "@temporalio/common";
import { msToNumber } from "@temporalio/common/time";
import { LONGEST_WAIT_MS } from "../protocol/limits.js";
import type { Backoff, Timing } from "../protocol/plan.js";
import { checkCount, checkKeys, checkWith, refuse } from "./checks.js";

/** Temporal's activity options. A duration is milliseconds, or text such as `"30s"`. */
export interface PolicyOptions {
  /**
   * Default: 3 attempts, waiting 1 s and doubling up to 60 s. For a model: 20 requests, from 0.5 s up to 30 s,
   * of which `maxAttempts` may be billed. A worker that shuts down, or lacks the version, uses up no attempt.
   */
  retry?: RetryPolicy;
  /** One attempt. Default 10 minutes; for a model 1 hour; for a `local` stage 30 s. */
  startToCloseTimeout?: Duration;
  /** All attempts, and the waits between, but not a model call's time in line. Default 24 hours. */
  scheduleToCloseTimeout?: Duration;
  /** The wait for a worker. Default: none but `scheduleToCloseTimeout`. */
  scheduleToStartTimeout?: Duration;
  /**
   * How soon a dead worker is noticed. Default 30 s. Unless this is set, the worker's lease covers a call that can be
   * resumed, and its death is noticed in about 1.5 s.
   */
  heartbeatTimeout?: Duration;
}

export const POLICY_KEYS = [
  "retry",
  "startToCloseTimeout",
  "scheduleToCloseTimeout",
  "scheduleToStartTimeout",
  "heartbeatTimeout",
] as const;

export interface Retry extends Backoff {
  maximumAttempts: number;
  nonRetryableErrorTypes: string[];
}

export interface Policy {
  retry: Retry;
  timing: Timing;
  /** Whether the worker's lease covers the step, so that the step's own heartbeat is only a backstop. */
  leased: boolean;
}

const CODE = { first: 1_000, longest: 60_000, attempts: 3, startToClose: 600_000, heartbeat: 30_000 };
const MODEL = { first: 500, longest: 30_000, attempts: 20, startToClose: 3_600_000, heartbeat: 30_000 };
const DEFAULTS = {
  code: CODE,
  local: { ...CODE, startToClose: 30_000 },
  model: MODEL,
  partlyResumable: MODEL,
  resumableModel: { ...MODEL, heartbeat: 16_000 },
};

/** What Temporal waits after a model stage's worker has died. The waits after failures come from `Retry`. */
const TAKE_OVER: Backoff = { initialInterval: 100, backoffCoefficient: 1.5, maximumInterval: 1_000 };

export function toMs(where: string, field: string, duration: Duration): number {
  const millis = checkWith(where, field, () => msToNumber(duration));
  if (!(millis >= 1 && millis <= LONGEST_WAIT_MS)) {
    refuse(where, `"${field}" must be a duration from 1 ms to 10 years, not ${JSON.stringify(duration)}.`);
  }
  return Math.round(millis);
}

export function resolvePolicy(where: string, options: PolicyOptions, kind: keyof typeof DEFAULTS): Policy {
  const defaults = DEFAULTS[kind];
  const { retry = {}, scheduleToStartTimeout } = options;
  checkKeys(`retry of ${where}`, retry, [
    "initialInterval",
    "backoffCoefficient",
    "maximumInterval",
    "maximumAttempts",
    "nonRetryableErrorTypes",
  ]);
  const initialInterval = toMs(where, "retry.initialInterval", retry.initialInterval ?? defaults.first);
  const maximumInterval = toMs(
    where,
    "retry.maximumInterval",
    retry.maximumInterval ?? Math.max(defaults.longest, initialInterval),
  );
  const { backoffCoefficient = 2, maximumAttempts = defaults.attempts, nonRetryableErrorTypes = [] } = retry;
  if (!(backoffCoefficient >= 1)) refuse(where, `"retry.backoffCoefficient" must be at least 1.`);
  if (maximumAttempts !== Number.POSITIVE_INFINITY) checkCount(where, "retry.maximumAttempts", maximumAttempts);
  const backoff = { initialInterval: Math.min(initialInterval, maximumInterval), backoffCoefficient, maximumInterval };

  const startToClose = toMs(where, "startToCloseTimeout", options.startToCloseTimeout ?? defaults.startToClose);
  const scheduleToClose = options.scheduleToCloseTimeout ?? Math.max(86_400_000, 3 * startToClose);
  return {
    retry: { ...backoff, maximumAttempts, nonRetryableErrorTypes },
    leased: (kind === "resumableModel" || kind === "partlyResumable") && options.heartbeatTimeout === undefined,
    timing: {
      startToClose,
      scheduleToClose: toMs(where, "scheduleToCloseTimeout", scheduleToClose),
      scheduleToStart:
        scheduleToStartTimeout === undefined
          ? undefined
          : toMs(where, "scheduleToStartTimeout", scheduleToStartTimeout),
      heartbeat: toMs(where, "heartbeatTimeout", options.heartbeatTimeout ?? defaults.heartbeat),
      backoff: kind === "code" || kind === "local" ? backoff : TAKE_OVER,
    },
  };
}
