import { Chat, useChat } from "@ai-sdk/react";
import {
  DefaultChatTransport,
  isToolUIPart,
  lastAssistantMessageIsCompleteWithApprovalResponses,
  type UIMessage,
} from "ai";
import { useEffect, useState } from "react";

/** The history marks an answer that did not complete. */
export type Message = UIMessage<{ status: "stopped" | "failed" }>;

/** What the page has to tell its user. `unsent` is a message that the server does not have. */
type Problem = { text: string; unsent?: Message };

const API = "/api/chat";
const RECONNECT_MS = 1_000;

const urlOf = (chat: Chat<Message>, action: string) => `${API}/${encodeURIComponent(chat.id)}/${action}`;

function waitsForApproval(message: Message | undefined): boolean {
  return message?.parts.some((part) => isToolUIPart(part) && part.state === "approval-requested") ?? false;
}

/**
 * Brings the page level with the server: loads the history, and follows each answer that is still being written. That one
 * cure serves for a reload, a dropped connection, a retry (`stream_restarted`), and a turn that ends just before its
 * stream is asked for.
 */
async function catchUp(chat: Chat<Message>, report: (problem?: Problem) => void, signal: AbortSignal): Promise<void> {
  const sent = chat.messages.findLast(({ role }) => role === "user");
  const reason = chat.error?.message ?? "The connection was lost.";
  while (!signal.aborted) {
    try {
      const response = await fetch(urlOf(chat, "messages"), { signal });
      if (response.status >= 400 && response.status < 500) return report({ text: await response.text() });
      const history: Message[] = await response.json();
      chat.messages = history;
      chat.clearError();
      report(sent && history.every(({ id }) => id !== sent.id) ? { text: reason, unsent: sent } : undefined);
      if (history.at(-1)?.role !== "user") return;

      await chat.resumeStream();
      if (waitsForApproval(chat.lastMessage)) return;
      if (chat.error && !chat.error.message.includes("stream_restarted")) throw chat.error;
    } catch {
      if (signal.aborted) return;
      report({ text: "Reconnecting…" });
      await new Promise((resolve) => setTimeout(resolve, RECONNECT_MS));
    }
  }
}

/** `useChat`, for a conversation that the server keeps. */
export function useDurableChat(id: string) {
  const [isBehind, setBehind] = useState(true);
  const [isStopping, setStopping] = useState(false);
  const [problem, setProblem] = useState<Problem>();
  const [chat] = useState(
    () =>
      new Chat<Message>({
        id,
        transport: new DefaultChatTransport({ api: API }),
        sendAutomaticallyWhen: lastAssistantMessageIsCompleteWithApprovalResponses,
        onFinish({ finishReason }) {
          // Only a stream that has reached the end of its answer, or an approval, gives a reason.
          if (!finishReason) setBehind(true);
        },
      }),
  );
  const { messages, status, sendMessage, regenerate, addToolApprovalResponse } = useChat({ chat });

  useEffect(() => {
    if (!isBehind) return;
    const leaving = new AbortController();
    void catchUp(chat, setProblem, leaving.signal).then(() => leaving.signal.aborted || setBehind(false));
    return () => leaving.abort();
  }, [chat, isBehind]);

  useEffect(() => () => void chat.stop(), [chat]);

  /** `useChat`'s own `stop` only disconnects, which would leave the model writing. */
  async function stop(): Promise<void> {
    setStopping(true);
    const response = await fetch(urlOf(chat, "stop"), { method: "POST" }).catch(() => undefined);
    if (response?.ok) {
      await chat.stop();
      setBehind(true);
    } else setProblem({ text: "The answer could not be stopped. Try again." });
    setStopping(false);
  }

  function send(message: Message | { text: string }): void {
    setProblem(undefined);
    void sendMessage(message);
  }

  const isWaiting = waitsForApproval(messages.at(-1));
  const isWorking = isBehind || isStopping || status === "submitted" || status === "streaming";
  return { messages, problem, isWorking, isWaiting, send, stop, regenerate, approve: addToolApprovalResponse };
}
