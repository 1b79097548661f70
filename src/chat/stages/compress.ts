import { z } from "zod";
import { type ChatStage, chatStage } from "../chat-stage.js";
import { checkOptions } from "../options.js";

export interface CompressOptions {
  /** Also collapses white space in text that is not JSON. That breaks code and tables, so it is off by default. */
  prose?: boolean;
}

/** Takes the layout out of JSON in chunks and tool results. What people and the model wrote is left alone. */
export function compress(options: CompressOptions = {}): ChatStage {
  checkOptions("compress", { prose: z.boolean().optional() }, options);
  return chatStage(
    "compress",
    (request) => {
      let saved = 0;
      const shrink = (text: string): string => {
        const shorter = isJsonDocument(text) ? minifyJson(text) : options.prose ? collapseSpace(text) : text;
        saved += text.length - shorter.length;
        return shorter;
      };
      const toolMessages = request.messages.filter((message) => message.role === "tool" && !message.static);
      for (const item of [...request.retrievedChunks, ...toolMessages]) item.content = shrink(item.content);
      for (const call of request.toolCalls) call.result &&= shrink(call.result);
      request.metadata["compress.savedCharacters"] = saved;
    },
    { local: true, failOpen: true },
  );
}

function isJsonDocument(text: string): boolean {
  if (!/^\s*[[{]/.test(text)) return false;
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}

/** Works on the text, since parsing and writing it again would round big integers and lose repeated keys. */
function minifyJson(json: string): string {
  let inString = false;
  return json.replace(/\\.|"|\s+/g, (token) => {
    if (token === '"') inString = !inString;
    return inString || token === '"' ? token : "";
  });
}

function collapseSpace(text: string): string {
  return text.trim().replace(/\s+/g, (space) => "\n".repeat(Math.min(2, space.split("\n").length - 1)) || " ");
}
