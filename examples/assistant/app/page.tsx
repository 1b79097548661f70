"use client";

import { generateId } from "ai";
import { useEffect, useState } from "react";
import { Conversation } from "./conversation";

/** The chat's id is kept in the address, so that a reload finds the same chat. */
export default function Page() {
  const [chatId, setChatId] = useState<string>();

  useEffect(() => {
    // This stands in for signing in.
    if (!/(^|; )visitor=/.test(document.cookie)) {
      // biome-ignore lint/suspicious/noDocumentCookie: the Cookie Store API needs HTTPS
      document.cookie = `visitor=${crypto.getRandomValues(new Uint32Array(4)).join("-")}; path=/; max-age=31536000`;
    }
    const id = new URLSearchParams(location.search).get("chat") || generateId();
    history.replaceState(null, "", `?chat=${encodeURIComponent(id)}`);
    setChatId(id);
  }, []);

  return (
    <main>
      <header>
        <h1>Tea shop assistant</h1>
        <a href="/">New chat</a>
      </header>
      {chatId && <Conversation key={chatId} id={chatId} />}
    </main>
  );
}
