// Whatever a model or a tool wrote is rendered as text, never as HTML or Markdown.
import { type DynamicToolUIPart, getToolName, isToolUIPart, type ToolUIPart } from "ai";
import type { Message } from "./use-durable-chat";

type OnApproval = (answer: { id: string; approved: boolean }) => void;

const ENDINGS = { stopped: "Stopped", failed: "This answer failed." };

const TOOL_STATES = {
  "input-streaming": "Running",
  "input-available": "Running",
  "approval-requested": "Needs your approval",
  "approval-responded": "Answered",
  "output-available": "Done",
  "output-denied": "Denied",
  "output-error": "Failed",
};

export function MessageView({ message, onApproval }: { message: Message; onApproval: OnApproval }) {
  const { role, parts, metadata } = message;
  const sources = parts.filter((part) => part.type === "source-url" || part.type === "source-document");
  return (
    <article className={role}>
      {parts.map((part, index) => {
        if (isToolUIPart(part)) return <ToolCall key={part.toolCallId} part={part} onApproval={onApproval} />;
        return part.type === "text" && <p key={index}>{part.text}</p>;
      })}
      {sources.length > 0 && (
        <ul aria-label="Sources">
          {sources.map((source) => (
            <li key={source.sourceId}>
              <Source title={source.title} url={"url" in source ? source.url : undefined} />
            </li>
          ))}
        </ul>
      )}
      {metadata && <small>{ENDINGS[metadata.status]}</small>}
    </article>
  );
}

function Source({ title, url }: { title?: string; url?: string }) {
  if (!url || !/^https?:\/\//i.test(url)) return title ?? url;
  return (
    <a href={url} title={url} target="_blank" rel="noreferrer">
      {title ?? url}
    </a>
  );
}

function ToolCall({ part, onApproval }: { part: ToolUIPart | DynamicToolUIPart; onApproval: OnApproval }) {
  const result = part.errorText ?? part.output;
  return (
    <section className={`tool ${part.state}`}>
      <h2>
        <code>
          {getToolName(part)} <span>{textOf(part.input)}</span>
        </code>
        <em>{TOOL_STATES[part.state]}</em>
      </h2>
      {result !== undefined && <samp>{textOf(result)}</samp>}
      {part.state === "approval-requested" && (
        <div>
          <button
            type="button"
            className="primary"
            onClick={() => onApproval({ id: part.approval.id, approved: true })}
          >
            Approve
          </button>
          <button type="button" onClick={() => onApproval({ id: part.approval.id, approved: false })}>
            Deny
          </button>
        </div>
      )}
    </section>
  );
}

function textOf(value: unknown): string {
  return typeof value === "string" ? value : JSON.stringify(value);
}
