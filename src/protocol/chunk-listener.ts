import type { ChunksFact } from "./chunks.js";
import { jsonBytes } from "./json.js";
import { MAX_CITATION_BYTES, MAX_CITATIONS } from "./limits.js";
import { shorten } from "./text.js";
import type { Citation } from "./transcript.js";

const MAX_NAME_LENGTH = 200;

/** The callbacks by which a model streams a response. */
export interface ChunkCallbacks {
  onTextDelta: (delta: string) => void;
  onReasoningDelta: (delta: string) => void;
  onCitation: (citation: Citation) => void;
}

/** Two citations with one key are the same source. */
export function citationKey({ url, fileId, filename, title }: Citation): string | undefined {
  return url ?? fileId ?? filename ?? title;
}

/** A page will make a link of `url`, and a model of the user's own may give anything, so only what fits the type is kept. */
function tidyCitation(given: Citation | undefined): Citation {
  const citation: Citation = {};
  if (typeof given?.url === "string" && /^https?:\/\//i.test(given.url)) citation.url = given.url;
  for (const field of ["title", "fileId", "filename"] as const) {
    const name = given?.[field];
    if (typeof name === "string" && name) citation[field] = shorten(name, MAX_NAME_LENGTH);
  }
  return citation;
}

/**
 * Turns one reading of a response into facts. The worker and the provider lane both read through this, so that they
 * agree on every offset and on what the limits leave out.
 */
export class ChunkListener {
  private readonly received = { text: 0, reasoning: 0 };
  private readonly sources = new Set<string>();

  readonly callbacks: ChunkCallbacks = {
    onTextDelta: (delta) => this.passOn("text", delta),
    onReasoningDelta: (delta) => this.passOn("reasoning", delta.slice(0, this.reasoningRoom - this.received.reasoning)),
    onCitation: (citation) => this.cite(tidyCitation(citation)),
  };

  constructor(
    private readonly reasoningRoom: number,
    private readonly onFact: (fact: ChunksFact) => void,
  ) {}

  /** Passes on what the whole response holds and the callbacks were not given. */
  complete({ reasoning, citations }: { reasoning?: string; citations?: Citation[] }): void {
    if (typeof reasoning === "string") this.callbacks.onReasoningDelta(reasoning.slice(this.received.reasoning));
    if (Array.isArray(citations)) for (const citation of citations) this.callbacks.onCitation(citation);
  }

  private passOn(type: "text" | "reasoning", delta: string): void {
    if (!delta) return;
    const offset = this.received[type];
    this.received[type] += delta.length;
    this.onFact({ type, offset, chunks: [delta] });
  }

  private cite(citation: Citation): void {
    const key = citationKey(citation);
    const offset = this.sources.size;
    if (!key || this.sources.has(key) || offset === MAX_CITATIONS || jsonBytes(citation) > MAX_CITATION_BYTES) return;
    this.sources.add(key);
    this.onFact({ type: "citations", offset, chunks: [citation] });
  }
}
