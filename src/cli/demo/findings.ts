import { messageOf } from "../../protocol/text.js";
import { oneLine } from "../terminal/plain-text.js";
import type { colorsFor } from "../terminal/wording.js";

/** What the live check learnt about one thing that Restage assumes of the provider. */
export interface Finding {
  assumption: string;
  /** `not checked` means that the model gave no occasion to check it, and `error` that a call failed for another reason. */
  outcome: "confirmed" | "FALSE" | "not checked" | "error";
  detail?: string;
}

export function judged(assumption: string, holds: boolean, otherwise: string): Finding {
  return holds ? { assumption, outcome: "confirmed" } : { assumption, outcome: "FALSE", detail: otherwise };
}

export function unchecked(assumption: string, why: string): Finding {
  return { assumption, outcome: "not checked", detail: why };
}

/** A refused request or a useless answer disproves an assumption. A rate limit or an outage says nothing about it. */
export function failed(assumption: string, error: unknown): Finding {
  const { code, message = error } = Object(error);
  const disproves = ["invalid_request", "schema_validation", "no_answer", "max_rounds"].includes(code);
  return { assumption, outcome: disproves ? "FALSE" : "error", detail: messageOf(message) };
}

export function isBad({ outcome }: Finding): boolean {
  return outcome === "FALSE" || outcome === "error";
}

export function findingLine(finding: Finding, colors: ReturnType<typeof colorsFor>): string {
  const { assumption, outcome, detail } = finding;
  const color = isBad(finding) ? colors.red : outcome === "confirmed" ? colors.green : colors.dim;
  return `  ${color(outcome.padEnd(12))}${assumption}${detail ? ` ${colors.dim(`(${oneLine(detail)})`)}` : ""}`;
}
