import * as version7 from "ai";
import * as version6 from "ai-6";

const API = "http://127.0.0.1/api/chat";

/** The AI SDK's own chat class, which `useChat` wraps, talking to a handler. `wire` is all that it was sent. */
export function openChat(version: 6 | 7, handle, { id = "chat", user = "customer", messages = [] } = {}) {
  const ai = version === 6 ? version6 : version7;
  let wire = "";
  const fetch = async (url, init = {}) => {
    const response = await handle(new Request(url, { ...init, headers: { ...init.headers, user } }));
    const decoder = new TextDecoder();
    const tap = new TransformStream({
      transform(bytes, next) {
        wire += decoder.decode(bytes, { stream: true });
        next.enqueue(bytes);
      },
    });
    return new Response(response.body?.pipeThrough(tap), response);
  };
  const state = {
    status: "ready",
    messages,
    snapshot: (value) => structuredClone(value),
    pushMessage: (message) => state.messages.push(structuredClone(message)),
    popMessage: () => state.messages.pop(),
    replaceMessage: (index, message) => state.messages.splice(index, 1, structuredClone(message)),
  };
  class Chat extends ai.AbstractChat {}
  const chat = new Chat({
    id,
    state,
    transport: new ai.DefaultChatTransport({ api: API, fetch }),
    sendAutomaticallyWhen: ai.lastAssistantMessageIsCompleteWithApprovalResponses,
  });
  const page = {
    chat,
    wire: () => wire,
    request: (path, init) => fetch(API + path, init),
    post: (body) =>
      fetch(API, {
        method: "POST",
        headers: { "content-type": "application/json" },
        body: JSON.stringify({ id, ...body }),
      }),
    shown: () => chat.messages.map(({ role, parts }) => `${role}: ${parts.flatMap(describePart).join(" | ")}`),
    asked: () =>
      chat.lastMessage.parts.filter(({ state }) => state === "approval-requested").map(({ approval }) => approval.id),
    /** Another page, as after a reload. It has loaded the history, and has not resumed. */
    async reload() {
      const history = await (await fetch(`${API}/${encodeURIComponent(id)}/messages`)).json();
      if (history.length > 0) await ai.validateUIMessages({ messages: history });
      return openChat(version, handle, { id, user, messages: history });
    },
  };
  return page;
}

function describePart(part) {
  if (part.type === "step-start") return [];
  if (part.type === "text") return part.text;
  if (!part.type.startsWith("tool-")) return `${part.type} ${part.text ?? part.url ?? part.title}`;
  return `${part.type} ${JSON.stringify(part.input)} ${part.state} ${JSON.stringify(part.output) ?? ""}`.trim();
}
