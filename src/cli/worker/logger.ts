import { DefaultLogger, type LogEntry, type LogLevel } from "@temporalio/worker";
import { ownFrames } from "../own-frames.js";
import { oneLine, plainJson, plainText } from "../terminal/plain-text.js";

/** A logger for Temporal's Runtime that writes to stderr, one line an entry. Text also shows where user code threw. */
export function createLogger(format: "json" | "text", level: LogLevel): DefaultLogger {
  return new DefaultLogger(level, (entry) => {
    // At this level the SDK only narrates its own start-up, with a dump of every option.
    if (entry.level === "INFO" && entry.meta?.sdkComponent === "worker") return;
    process.stderr.write(`${format === "json" ? jsonLine(entry) : textLine(entry)}\n`);
  });
}

function timeOf(entry: LogEntry): Date {
  return new Date(Number(entry.timestampNanos / 1_000_000n));
}

function jsonLine(entry: LogEntry): string {
  const head = { time: timeOf(entry).toISOString(), level: entry.level.toLowerCase(), message: entry.message };
  try {
    const meta = JSON.parse(JSON.stringify(entry.meta ?? {}, loggable));
    return plainJson({ ...head, ...meta, ...head });
  } catch {
    // Metadata with a cycle must not cost the entry, or take the worker down.
    return plainJson(head);
  }
}

function loggable(key: string, value: unknown): unknown {
  // Whoever holds a task token can complete its activity.
  if (key === "taskToken") return undefined;
  if (value instanceof Error) return { name: value.name, message: value.message, stack: value.stack };
  return typeof value === "bigint" ? String(value) : value;
}

function textLine(entry: LogEntry): string {
  const { workflowId, activityType, error } = entry.meta ?? {};
  const where = [workflowId, activityType].filter(Boolean).join(" ");
  const parts = [
    timeOf(entry).toTimeString().slice(0, 8),
    entry.level !== "INFO" && entry.level.toLowerCase(),
    where && `[${where}]`,
    error ? `${entry.message}: ${error.message ?? error}` : entry.message,
  ];
  return [oneLine(parts.filter(Boolean).join(" ")), ...ownFrames(error?.cause).map(plainText)].join("\n");
}
