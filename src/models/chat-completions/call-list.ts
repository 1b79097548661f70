import { randomBytes } from "node:crypto";
import type { ToolCall } from "../../protocol/transcript.js";
import { parseJson } from "../answer.js";
import type { CallPiece } from "./reply-shape.js";
import { keepAttached } from "./turn-state.js";

interface Entry {
  call: ToolCall;
  /** The id that the server gave, which may be missing or another call's too. */
  givenId: CallPiece["id"];
  attached: Record<string, unknown>;
}

/** Puts a turn's tool calls together from their pieces, and gives each an id of its own. */
export class CallList {
  readonly #entries: Entry[] = [];
  readonly #latestAt = new Map<number, Entry>();

  /** A call that the server repeats under one id is one call, and must not have its effect twice. */
  get calls(): ToolCall[] {
    const signatures = this.#entries.map(({ call, givenId }) =>
      JSON.stringify([givenId || call.id, call.name, call.arguments]),
    );
    return this.#entries
      .filter((_, index) => signatures.indexOf(signatures[index] ?? "") === index)
      .map(({ call }) => call);
  }

  /** What the server attached to each call that has anything, with the call's id. */
  get attached(): Record<string, unknown>[] {
    return this.#entries.flatMap(({ call, attached }) =>
      Object.keys(attached).length > 0 ? { ...attached, id: call.id } : [],
    );
  }

  add(pieces: CallPiece[], isWhole: boolean): void {
    for (const [position, piece] of pieces.entries()) {
      const index = piece.index ?? position;
      const open = isWhole ? undefined : this.#latestAt.get(index);
      const { call, attached } = open && !beginsAnother(open, piece) ? open : this.#begin(index, piece.id);
      const written = piece.function?.arguments ?? "";
      call.name ||= piece.function?.name ?? "";
      call.arguments += typeof written === "string" ? written : JSON.stringify(written);
      keepAttached(attached, piece, isWhole);
    }
  }

  #begin(index: number, givenId: CallPiece["id"]): Entry {
    const isUsable = givenId && !this.#entries.some(({ call }) => call.id === givenId);
    // Mistral takes only ids of nine letters and digits.
    const id = isUsable ? givenId : randomBytes(5).toString("hex").slice(1);
    const entry = { call: { id, name: "", arguments: "" }, givenId, attached: {} };
    this.#entries.push(entry);
    this.#latestAt.set(index, entry);
    return entry;
  }
}

/** Ollama gives parallel calls one index, and Gemini gives them none, and sometimes no id either. */
function beginsAnother({ call, givenId }: Entry, { id, function: piece }: CallPiece): boolean {
  if (!piece?.name || !call.name) return false;
  return id ? id !== givenId : Boolean(piece.arguments) && parseJson(call.arguments) !== undefined;
}
