import picocolors from "picocolors";
import prettyMs from "pretty-ms";
import type { FailedUndo } from "../../client/failed-undos.js";
import type { StageView } from "../../client/run-view.js";
import type { OpenApproval } from "../../protocol/state/approvals.js";
import type { Citation } from "../../protocol/transcript.js";
import { type TokenUsage, totalTokens } from "../../protocol/usage.js";
import { oneLine, plainJson, shellWord } from "./plain-text.js";

export type Colors = ReturnType<typeof picocolors.createColors>;

export function colorsFor(stream: NodeJS.WriteStream): Colors {
  return picocolors.createColors(stream.isTTY === true && stream.hasColors());
}

export function counted(count: number, noun: string): string {
  return `${count.toLocaleString("en-US")} ${noun}${count === 1 ? "" : "s"}`;
}

export function tokens(usage: TokenUsage): string {
  const count = `${usage.unknown ? "at least " : ""}${counted(totalTokens(usage), "token")}`;
  return usage.simulated ? `${count} (simulated)` : count;
}

export function duration(ms: number): string {
  return prettyMs(Math.max(0, ms), { unitCount: 2 });
}

export function progress({ done, failed, total }: { done: number; failed: number; total: number }): string {
  return `${done} of ${total} done${failed ? `, ${failed} failed` : ""}`;
}

/** A time to the second, in UTC, so that a log reads the same everywhere. */
export function moment(epochMs: number): string {
  return new Date(epochMs).toISOString().replace(/\.\d+Z$/, "Z");
}

/** What a stage waits for, and how to give it that. An event is sent, and a question is answered. */
export function waitInWords(
  runId: string,
  { approvalId, question, event }: Omit<OpenApproval, "stageId">,
  maxLength?: number,
): { what: string; how: string; command: string } {
  const command = `restage ${event ? "send" : "answer"} ${shellWord(runId)} ${shellWord(approvalId)} --value JSON`;
  if (event) return { what: "waits for an event", how: "Send it with", command };
  const asked = maxLength ? oneLine(plainJson(question), maxLength) : plainJson(question);
  return { what: `asks ${asked}`, how: "Answer with", command };
}

export function failedUndo({ path, code, message }: FailedUndo): string {
  return oneLine(`The undo of "${path}" failed (${code}): ${message}`, 1_000);
}

function rounds({ loop, status }: StageView): string | undefined {
  if (!loop) return undefined;
  return status === "running"
    ? `round ${Math.max(1, loop.begun)} of at most ${loop.maxRounds}`
    : counted(loop.begun, "round");
}

function markOf({ status, waiting, sleepsUntil, undo }: StageView, colors: Colors): string {
  if (undo) return undo.outcome === "failed" ? colors.red("!") : colors.yellow("↩");
  if (status === "running" && waiting.size > 0) return colors.yellow("?");
  return {
    running: colors.cyan(sleepsUntil === undefined ? "●" : "z"),
    completed: colors.green("✓"),
    failed: colors.red("✗"),
    skipped: colors.dim("-"),
  }[status];
}

/** A stage on one line: `✓ classify  1.2s · 310 tokens · attempt 2`. */
export function stageHeading(stage: StageView, now: number, colors: Colors, nameWidth = 0): string {
  const mark = markOf(stage, colors);
  const { sleepsUntil, undo } = stage;
  // Of an undone stage in a large map's item, no times are known.
  const end = stage.status === "running" ? now : stage.endedAt;
  const last = stage.attempts.at(-1);
  const facts = [
    (stage.status === "failed" || stage.status === "skipped") && stage.status,
    undo && (undo.outcome === "failed" ? "undo failed" : "undone"),
    stage.reused ? "reused" : stage.status !== "skipped" && end !== undefined && duration(end - stage.startedAt),
    stage.status === "running" && sleepsUntil !== undefined && `sleeps until ${moment(sleepsUntil)}`,
    rounds(stage),
    stage.progress && progress(stage.progress),
    stage.usage && tokens(stage.usage),
    last && last.attempt > 1 && `attempt ${last.attempt}`,
    last?.retryReason && stage.status === "running" && `retrying after ${oneLine(last.retryReason)}`,
    last?.resumes && "resumed",
  ];
  return `${mark} ${colors.bold(oneLine(stage.id).padEnd(nameWidth))}  ${colors.dim(facts.filter(Boolean).join(" · "))}`;
}

/** A citation in words. The caller makes it plain. */
export function source({ url, title, fileId, filename }: Citation): string {
  return `cites ${[title ?? filename, url ?? fileId].filter(Boolean).join(" ")}`;
}
