import { StageError } from "../protocol/stage-error.js";
import type { Attachment } from "../protocol/transcript.js";

/** An image or a file, as bytes. `mediaType` is such as `image/png` or `application/pdf`. */
export interface Bytes {
  data: Uint8Array;
  mediaType: string;
  /** For a file. Default: one made from its type. */
  filename?: string;
}

/** A tool's result that has images or files. */
export interface ToolContent {
  readonly text: string;
  readonly attachments: Attachment[];
}

/** JSON cannot hold a symbol, so no result that only looks like this one is taken for it. */
const MARK = Symbol.for("restage.toolContent");

/** What a tool returns to show the model images and files, with or without text. */
export function toolContent(...parts: (string | Bytes | Attachment)[]): ToolContent {
  const text = parts.filter((part) => typeof part === "string").join("\n");
  const attachments = parts.filter((part) => typeof part !== "string").map(toAttachment);
  return Object.assign({ text, attachments }, { [MARK]: true });
}

export function isToolContent(result: unknown): result is ToolContent {
  return MARK in Object(result);
}

/** Whether a provider can be told where the image or file is. */
export function hasSource(part: Attachment): boolean {
  const { url = "" } = part;
  return Boolean(part.type === "file" && part.fileId) || (/^(https?|data):/.test(url) && URL.canParse(url));
}

function toAttachment(part: Bytes | Attachment, index: number): Attachment {
  const { type, data, mediaType, filename } = Object(part);
  if (data instanceof Uint8Array && /^[\w.+-]+\/[\w.+-]+$/.test(mediaType)) {
    const url = `data:${mediaType};base64,${data.toBase64()}`;
    const [kind, subtype] = mediaType.split("/");
    return kind === "image"
      ? { type: "image", url }
      : { type: "file", url, filename: filename ?? `file-${index + 1}.${subtype}` };
  }
  if ((type === "image" || type === "file") && "type" in part && hasSource(part)) return part;
  const forms = `text, { data, mediaType } with bytes, or { type: "image" or "file", url } with an https or data URL`;
  throw new StageError(`toolContent() takes ${forms}.`, { code: "invalid_content" });
}
