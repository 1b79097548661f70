/** A model's request to run a function tool. */
export interface ToolCall {
  id: string;
  name: string;
  /** The arguments as JSON text, in the shape of the tool's own input schema. Not yet checked, and maybe not JSON. */
  arguments: string;
}

export type ContentPart =
  | { type: "text"; text: string }
  /** `url` is an https or a data URL. */
  | { type: "image"; url: string; detail?: "low" | "high" | "auto" }
  /** One of `url` (https or data) and `fileId` (an upload that the provider holds). */
  | { type: "file"; url?: string; fileId?: string; filename?: string };

/** An image or a file. */
export type Attachment = Exclude<ContentPart, { type: "text" }>;

/** A source that an answer cites: a page, or a file that the provider holds. */
export interface Citation {
  /** An http or https URL. */
  url?: string;
  title?: string;
  fileId?: string;
  filename?: string;
}

interface Cacheable {
  /** Asks the provider to cache the prompt up to the end of this message, where it takes such marks. */
  cacheBreakpoint?: boolean;
}

export interface AssistantMessage extends Cacheable {
  role: "assistant";
  content: string;
  toolCalls?: ToolCall[];
  /** `LlmResponse.providerState` of the round that wrote this message. */
  providerState?: unknown;
}

export interface ToolMessage extends Cacheable {
  role: "tool";
  toolCallId: string;
  name: string;
  content: string;
  /** The images and files that the tool returned beside its text. */
  attachments?: Attachment[];
  isError?: boolean;
}

export type Message =
  | ({ role: "system"; content: string } & Cacheable)
  | ({ role: "user"; content: string | ContentPart[] } & Cacheable)
  | AssistantMessage
  | ToolMessage;
