import picocolors from "picocolors";
import prettyMs from "pretty-ms";
import type { StageView } from "../../client/run-view.js";
import type { Citation } from "../../protocol/transcript.js";
import { type TokenUsage, totalTokens } from "../../protocol/usage.js";
import { oneLine, shellWord } from "./plain-text.js";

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

export function answerCommand(runId: string, approvalId: string): string {
  return `restage answer ${shellWord(runId)} ${shellWord(approvalId)} --value JSON`;
}

/** A stage on one line: `✓ classify  1.2s · 310 tokens · attempt 2`. */
export function stageHeading(stage: StageView, now: number, colors: Colors, nameWidth = 0): string {
  const mark = {
    running: stage.waiting.size > 0 ? colors.yellow("?") : colors.cyan("●"),
    completed: colors.green("✓"),
    failed: colors.red("✗"),
    skipped: colors.dim("-"),
  }[stage.status];
  const last = stage.attempts.at(-1);
  const facts = [
    (stage.status === "failed" || stage.status === "skipped") && stage.status,
    stage.reused ? "reused" : stage.status !== "skipped" && duration((stage.endedAt ?? now) - stage.startedAt),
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
