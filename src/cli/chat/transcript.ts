import type { UiChunk } from "../../client/use-chat/protocol.js";
import type { PipelineEvent } from "../../protocol/events.js";
import { CHAT_STAGE, type Turn } from "../../protocol/session/turn.js";
import { oneLine, plainText } from "../terminal/plain-text.js";
import { colorsFor } from "../terminal/wording.js";
import type { Keyboard } from "./keyboard.js";

const MAX_NOTE_LENGTH = 200;
const RETRY_MARK = "[That attempt failed, and its text does not count.]";

/** Prints a conversation: new answers on stdout, and all else on stderr. */
export class Transcript {
  private readonly colors = colorsFor(process.stderr);
  readonly prompt = this.colors.cyan("> ");
  private isInMidLine = false;

  constructor(private readonly keyboard: Keyboard) {}

  /** A piece of the answer. */
  chunk(chunk: UiChunk): void {
    if (chunk.type === "text-delta") this.write(plainText(chunk.delta));
    else if (chunk.type === "text-end") this.endLine();
    else if (chunk.type === "source-url") this.note(`  cites ${[chunk.title, chunk.url].filter(Boolean).join(" ")}`);
    else if (chunk.type === "source-document") this.note(`  cites ${chunk.title}`);
    else if (chunk.type === "reset-step") {
      this.endLine();
      // The mark goes where the text went, so that it is in a pipe too.
      this.write(`${colorsFor(process.stdout).yellow(RETRY_MARK)}\n`);
    }
  }

  /** Tool calls and their results. Those of sub-agents are indented. */
  event(event: PipelineEvent): void {
    if (event.kind !== "stage:tool-call" && event.kind !== "stage:tool-result") return;
    const indent = event.stageId === CHAT_STAGE.model ? "  " : "    ";
    const line = event.kind === "stage:tool-call" ? callLine(event.tool, event.arguments) : resultLine(event);
    this.note(indent + line);
  }

  /** A turn that had ended before the command began. */
  recall({ messages, status }: Turn): void {
    for (const { role, content, toolCalls = [], name = "", isError } of messages) {
      if (role === "user") this.question(content);
      else if (role === "tool") this.note(`  ${resultLine({ tool: name, result: content, isError })}`);
      else if (content) this.aside(plainText(content));
      for (const call of toolCalls) this.note(`  ${callLine(call.name, call.arguments)}`);
    }
    if (status !== "completed") this.note(status === "stopped" ? "Stopped." : "This turn failed.");
  }

  /** A user's message that was not typed here. */
  question(text: string): void {
    this.aside(this.prompt + plainText(text));
  }

  note(text: string): void {
    this.aside(this.colors.dim(plainText(text).replaceAll("\n", " ")));
  }

  alert(text: string): void {
    this.aside(this.colors.yellow(plainText(text)));
  }

  endLine(): void {
    if (this.isInMidLine) this.write("\n");
  }

  private aside(line: string): void {
    this.endLine();
    this.keyboard.above(() => console.error(line));
  }

  private write(text: string): void {
    process.stdout.write(text);
    if (text) this.isInMidLine = !text.endsWith("\n");
  }
}

function callLine(tool: string, args: string): string {
  return oneLine(`● ${tool} ${args}`, MAX_NOTE_LENGTH);
}

function resultLine({ tool, result, isError }: { tool: string; result: string; isError?: boolean }): string {
  return oneLine(`${isError ? "✗" : "✓"} ${tool} ${result}`, MAX_NOTE_LENGTH);
}
