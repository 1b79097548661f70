// The SDK wraps what a storage driver throws, so these read an error together with its causes.
import { ExternalStorageError } from "@temporalio/common";
import type { temporal } from "@temporalio/proto";

export type HistoryFailure = temporal.api.failure.v1.IFailure | null | undefined;

const MAX_CAUSES = 6;

function chainOf(error: unknown): Record<string, unknown>[] {
  const chain: Record<string, unknown>[] = [];
  for (let link = error; link && chain.length < MAX_CAUSES; link = chain.at(-1)?.cause) chain.push(Object(link));
  return chain;
}

export function isStorageError(error: unknown): boolean {
  return chainOf(error).some((link) => link instanceof ExternalStorageError);
}

/** A payload's file is gone, which no wait can cure. */
export function isMissingPayload(error: unknown): boolean {
  return isStorageError(error) && chainOf(error).some(({ code }) => code === "ENOENT");
}

/** The messages of an error, or of a failure in history, and of its causes. */
export function describeChain(error: unknown): string {
  return chainOf(error)
    .flatMap(({ message }) => (typeof message === "string" && message ? message.replace(/\.$/, "") : []))
    .join(": ");
}
