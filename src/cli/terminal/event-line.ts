import type { PipelineEvent } from "../../protocol/events.js";
import { oneLine, plainJson } from "./plain-text.js";
import { answerCommand, progress, source, tokens } from "./wording.js";

/** An event as one line of a log, or undefined for one that would only be noise there. */
export function eventLine(runId: string, event: PipelineEvent): string | undefined {
  if (!("stageId" in event)) return undefined;
  const news = describe(runId, event);
  return news && oneLine(`${event.stageId}: ${news}`);
}

function describe(runId: string, event: PipelineEvent): string | undefined {
  switch (event.kind) {
    case "stage:start":
      return "started";
    case "stage:end":
      return event.tokenUsage ? `${event.status}, ${tokens(event.tokenUsage)}` : event.status;
    case "stage:retry":
      return `attempt ${event.attempt} failed (${event.reason}), retrying`;
    case "stage:llm-response-created":
      return `attempt ${event.attempt} is response ${event.responseId}`;
    case "stage:llm-resumed":
      return `resumed response ${event.responseId}`;
    case "stage:llm-citation":
      return source(event.citation);
    case "stage:llm-call":
      return event.validationError && `answer rejected: ${event.validationError}`;
    case "stage:llm-fallback":
      return `gave ${event.model} up, and asks the next model`;
    case "stage:tool-call":
      return `calling ${event.tool}`;
    case "stage:tool-retry":
      return `${event.tool} failed (${event.reason}), retrying`;
    case "stage:tool-result":
      return event.isError ? `${event.tool} failed: ${oneLine(event.result, 200)}` : undefined;
    case "stage:approval-requested":
      return `asks ${oneLine(plainJson(event.question), 500)}. Answer with: ${answerCommand(runId, event.approvalId)}`;
    case "stage:approval-answered":
      return `answer ${event.outcome}${event.message ? `: ${event.message}` : ""}`;
    case "stage:progress":
      return progress(event);
    case "stage:reused":
      return "reused";
    case "stage:warning":
    case "stage:error":
      return `${event.message} (${event.code})`;
    default:
      return undefined;
  }
}
