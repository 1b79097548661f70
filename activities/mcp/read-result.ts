import { parseJson } from "../../src/models/answer.js";
import { type Bytes, toolContent } from "../../src/models/tool-content.js";
import { canonicalJson } from "../../src/protocol/canonical-json.js";
import type { ToolOutcome } from "../../src/protocol/facts.js";

/** A provider refuses a whole request for one attachment of another type. */
const READABLE = new Set(["image/png", "image/jpeg", "image/gif", "image/webp", "application/pdf"]);

/** What a model is given of an MCP tool's result. */
export function readResult(result: unknown): ToolOutcome {
  const { content, structuredContent, isError } = Object(result);
  const parts = Array.isArray(content) ? content.map(readPart) : [];
  // Most servers send the same JSON as text too.
  const repeats = (part: string | Bytes): boolean =>
    typeof part === "string" && canonicalJson(parseJson(part)) === canonicalJson(structuredContent);
  if (structuredContent !== undefined && !parts.some(repeats)) parts.push(JSON.stringify(structuredContent));
  const { text, attachments } = toolContent(...parts);
  return { result: text, ...(attachments.length > 0 && { attachments }), isError: isError === true };
}

function readPart(part: unknown): string | Bytes {
  const { type, text, data, mimeType, resource, uri, name, description } = Object(part);
  if (type === "text") return String(text);
  if (type === "resource_link") return [`${name}: ${uri}`, description].filter(Boolean).join("\n");
  if (type !== "resource") return bytesOf(data, mimeType, type);
  return typeof resource?.text === "string"
    ? resource.text
    : bytesOf(resource?.blob, resource?.mimeType, resource?.uri);
}

function bytesOf(base64: unknown, mediaType: string, what: string): string | Bytes {
  if (typeof base64 === "string" && READABLE.has(mediaType)) return { data: Buffer.from(base64, "base64"), mediaType };
  return `[${what}: left out, as a model cannot read ${mediaType ?? "it"}]`;
}
