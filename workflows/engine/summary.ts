import type { StageReport } from "../../src/protocol/result.js";
import type { RunState } from "../../src/protocol/state/run-state.js";
import { clip } from "../../src/protocol/text.js";
import { totalTokens } from "../../src/protocol/usage.js";

const MAX_ROWS = 100;

/** Ids come from users and providers, and must stay text in the page. */
function code(text: string | undefined): string {
  return text ? `\`${clip(text, 100).replace(/[`|\\\r\n]/g, "?")}\`` : "";
}

function describeStage(id: string, { status, attempts, responseId, usage, error, reused, undo }: StageReport): string {
  const facts = [
    reused ? "reused" : status,
    undo && (undo === "failed" ? "undo failed" : "undone"),
    code(error?.code),
    attempts > 0 && `attempt ${attempts}`,
    usage && `${totalTokens(usage)}${usage.unknown ? "+" : ""} tokens`,
    usage?.simulated && "simulated",
    code(responseId),
  ];
  return `- ${code(id)} ${facts.filter(Boolean).join(" · ")}`;
}

/** The run as Markdown, for the Web UI. It is a list, since the UI's pane cuts a table off. */
export function summaryOf(run: RunState): string {
  const lines = [`${code(run.pipeline)} version ${code(run.plan?.version)}`, ""];
  if (run.waiting.size > 0)
    lines.push(`**Waiting for an answer:** ${[...run.waiting.keys()].map(code).join(", ")}`, "");
  let rows = 0;
  for (const [id, { report }] of run.stages) {
    if (rows++ === MAX_ROWS) return [...lines, `- and ${run.stages.size - MAX_ROWS} more stages`].join("\n");
    lines.push(describeStage(id, report));
  }
  return lines.join("\n");
}
