import { type SubmitEvent, useState } from "react";
import { MessageView } from "./message";
import { useDurableChat } from "./use-durable-chat";

const SUGGESTION = "Order A-100 arrived broken. Can I have a refund?";

export function Conversation({ id }: { id: string }) {
  const { messages, problem, isWorking, isWaiting, send, stop, regenerate, approve } = useDurableChat(id);
  const [draft, setDraft] = useState("");
  const isBusy = isWorking || isWaiting;
  const unsent = problem?.unsent;

  function submit(event: SubmitEvent): void {
    event.preventDefault();
    if (isBusy || !draft.trim()) return;
    send({ text: draft });
    setDraft("");
  }

  return (
    <>
      <div className="scroller">
        <div role="log" aria-busy={isWorking}>
          {messages.map((message) => (
            <MessageView key={message.id} message={message} onApproval={approve} />
          ))}
          {isWorking && <div className="working" />}
          {!isBusy && messages.length === 0 && (
            <button type="button" className="suggestion" onClick={() => send({ text: SUGGESTION })}>
              {SUGGESTION}
            </button>
          )}
          {!isBusy && messages.length > 0 && (
            <button type="button" className="quiet" onClick={() => regenerate()}>
              Regenerate
            </button>
          )}
        </div>
      </div>
      {problem && (
        <p role="status">
          {unsent && "Your message was not sent. "}
          {problem.text}
          {unsent && !isBusy && (
            <button type="button" onClick={() => send(unsent)}>
              Send again
            </button>
          )}
        </p>
      )}
      <form onSubmit={submit}>
        <input
          aria-label="Message"
          placeholder="Ask about an order"
          value={draft}
          onChange={(event) => setDraft(event.target.value)}
        />
        {isBusy && messages.length > 0 ? (
          <button key="stop" type="button" onClick={stop}>
            Stop
          </button>
        ) : (
          <button key="send" type="submit" className="primary" disabled={isBusy || !draft.trim()}>
            Send
          </button>
        )}
      </form>
    </>
  );
}
