import type { RunState, StageState } from "../../src/protocol/state/run-state.js";
import { clip } from "../../src/protocol/text.js";
import { totalTokens } from "../../src/protocol/usage.js";

const MAX_ROWS = 100;

/** Ids come from users and providers, and must stay text in the page. */
function code(text: string | undefined): string {
  return text ? `\`${clip(text, 100).replace(/[`|\\\r\n]/g, "?")}\`` : "";
}

function describeStage({ plan, report, rounds, sleepsUntil }: StageState): string {
  const { status, attempts, responseId, usage, error, reused, undo } = report;
  const facts = [
    reused ? "reused" : status,
    undo && (undo === "failed" ? "undo failed" : "undone"),
    plan.kind === "child" && plan.loop && rounds > 0 && `round ${rounds} of at most ${plan.loop.maxRounds}`,
    status === "running" && sleepsUntil !== undefined && `sleeps until ${new Date(sleepsUntil).toISOString()}`,
    code(error?.code),
    attempts > 0 && `attempt ${attempts}`,
    usage && `${totalTokens(usage)}${usage.unknown ? "+" : ""} tokens`,
    usage?.simulated && "simulated",
    code(responseId),
  ];
  return `- ${code(plan.id)} ${facts.filter(Boolean).join(" · ")}`;
}

/** The run as Markdown, for the Web UI. It is a list, since the UI's pane cuts a table off. */
export function summaryOf(run: RunState): string {
  const lines = [`${code(run.pipeline)} version ${code(run.plan?.version)}`, ""];
  const tags = Object.entries(run.tags ?? {}).map(([name, value]) => code(`${name}=${value}`));
  if (tags.length > 0) lines.push(`**Tags:** ${tags.join(", ")}`, "");
  const waits = [...run.waiting.values()];
  const questions = waits.filter(({ event }) => !event).map(({ approvalId }) => code(approvalId));
  const events = waits.filter(({ event }) => event).map(({ approvalId }) => code(approvalId));
  if (questions.length > 0) lines.push(`**Waiting for an answer:** ${questions.join(", ")}`, "");
  if (events.length > 0) {
    lines.push(
      `**Waiting for an event:** ${events.join(", ")}. Send it with ${code("restage send RUN NAME --value JSON")}`,
      "",
    );
  }
  let rows = 0;
  for (const stage of run.stages.values()) {
    if (rows++ === MAX_ROWS) return [...lines, `- and ${run.stages.size - MAX_ROWS} more stages`].join("\n");
    lines.push(describeStage(stage));
  }
  return lines.join("\n");
}
