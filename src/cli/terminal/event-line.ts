import { isLoop } from "../../client/run-view.js";
import type { PipelineEvent } from "../../protocol/events.js";
import type { StagePlan } from "../../protocol/plan.js";
import type { OpenApproval } from "../../protocol/state/approvals.js";
import { oneLine } from "./plain-text.js";
import { moment, progress, source, tokens, waitInWords } from "./wording.js";

/** An event as one line of a log, or undefined for one that would only be noise there. */
export function eventLine(runId: string, event: PipelineEvent, plan?: StagePlan): string | undefined {
  if (!("stageId" in event)) return undefined;
  const news = describe(runId, event, plan);
  return news && oneLine(`${event.stageId}: ${news}`);
}

/** The line for a wait that no event has told of. */
export function waitLine(runId: string, wait: OpenApproval): string {
  return oneLine(`${wait.stageId}: ${describeWait(runId, wait)}`);
}

function describeWait(runId: string, wait: Omit<OpenApproval, "stageId">): string {
  const { what, how, command } = waitInWords(runId, wait, 500);
  return `${what}. ${how}: ${command}`;
}

function describe(runId: string, event: PipelineEvent, plan: StagePlan | undefined): string | undefined {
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
      return describeWait(runId, event);
    case "stage:approval-answered":
      return `answer ${event.outcome}${event.message ? `: ${event.message}` : ""}`;
    case "stage:event-awaited":
      return describeWait(runId, { approvalId: event.stageId, question: null, event: true });
    case "stage:event-judged":
      if (event.outcome === "timeout") return undefined;
      return `event ${event.outcome}${event.message ? `: ${event.message}` : ""}`;
    case "stage:sleep":
      return `sleeps until ${moment(event.until)}`;
    case "stage:undo":
      return event.outcome === "undone" ? "undone" : `undo failed: ${event.message} (${event.code})`;
    case "stage:progress":
      if (!isLoop(plan)) return progress(event);
      return event.done > 0 ? `round ${event.done} of at most ${event.total} done` : undefined;
    case "stage:reused":
      return "reused";
    case "stage:warning":
    case "stage:error":
      return `${event.message} (${event.code})`;
    default:
      return undefined;
  }
}
