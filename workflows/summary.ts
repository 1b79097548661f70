import type { RunState } from "../src/protocol/run-state.js";
import { totalTokens } from "../src/protocol/usage.js";

const MAX_ROWS = 100;

/** Ids come from users and providers, and must stay text in the page. */
function code(text: string | undefined): string {
  return text ? `\`${text.slice(0, 100).replace(/[`|\\\r\n]/g, "?")}\`` : "";
}

/** The run as Markdown, for the Web UI. */
export function summaryOf(run: RunState): string {
  const lines = [`${code(run.pipeline)} version ${code(run.plan?.version)}`, ""];
  if (run.waiting.size > 0)
    lines.push(`**Waiting for an answer:** ${[...run.waiting.keys()].map(code).join(", ")}`, "");
  lines.push("| Stage | Status | Attempt | Response | Tokens |", "| --- | --- | --- | --- | --- |");
  let rows = 0;
  for (const [id, { report }] of run.stages) {
    if (rows++ === MAX_ROWS) return [...lines, "", `And ${run.stages.size - MAX_ROWS} more stages.`].join("\n");
    const { status, attempts, responseId, usage, error, reused } = report;
    const state = `${reused ? "reused" : status} ${code(error?.code)}`;
    const tokens = usage ? `${totalTokens(usage)}${usage.unknown ? "+" : ""}` : "";
    lines.push(`| ${code(id)} | ${state} | ${attempts || ""} | ${code(responseId)} | ${tokens} |`);
  }
  return lines.join("\n");
}
