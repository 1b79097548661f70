import { clip, REDACTED, shorten, wellFormed, withoutCredentials } from "../protocol/text.js";
import { parseJson } from "./answer.js";
import { isCredential } from "./credentials.js";
import type { HostedTool } from "./model.js";
import { amendError, ModelError } from "./model-error.js";

/**
 * Values that must not be stored in an error, each with the name of the header or setting that holds it. Those that
 * are credentials are taken out of answers too.
 */
export type Secrets = (readonly [name: string, value: unknown])[];

const SENSITIVE_PARAMETER = /auth|key|token|secret|passw|pwd|cookie|sig/i;
const SENSITIVE_SETTING = /authorization|token|secret|passw|api_?key/i;
/** An answer keeps this much of a credential, so that a stream need not wait at every letter that could begin one. */
const KEPT = 4;
const LONGEST_MESSAGE = 2000;

/** The headers, tokens and URL credentials in the settings of hosted tools, at any depth. */
export function hostedToolSecrets(tools: readonly HostedTool[]): Secrets {
  return secretsInSettings(tools);
}

function secretsInSettings(settings: unknown, within?: "headers" | "secrets"): Secrets {
  return Object.entries(settings ?? {}).flatMap(([name, value]): Secrets => {
    if (typeof value === "object") {
      const group = /secrets/i.test(name) ? "secrets" : /headers/i.test(name) ? "headers" : within;
      return secretsInSettings(value, group);
    }
    // A list of secrets has entries such as { name, value }.
    if (within === "secrets" && name === "value") return [["secret", value]];
    if (within || SENSITIVE_SETTING.test(name)) return [[name, value]];
    return /url$/i.test(name) ? urlSecrets(value) : [];
  });
}

/** Takes headers in any of the forms that `fetch` takes. */
export function headerSecrets(headers: unknown): Secrets {
  return headers instanceof Headers || Array.isArray(headers) ? [...headers] : Object.entries(headers ?? {});
}

export function urlSecrets(url: unknown): Secrets {
  if (typeof url !== "string" || !URL.canParse(url)) return [];
  const { password, searchParams } = new URL(url);
  return [["password", password], ...[...searchParams].filter(([name]) => SENSITIVE_PARAMETER.test(name))];
}

/** Each secret's text without its scheme. A value in JSON, such as a gateway's configuration, may hold further ones. */
function bareValues(secrets: Secrets): (readonly [name: string, value: string])[] {
  return secrets.flatMap(([name, value]) => {
    const bare = typeof value === "string" ? wellFormed(value.trim().replace(/^(bearer|basic|token) +/i, "")) : "";
    const nested = bare.startsWith("{") ? bareValues(secretsInSettings(parseJson(bare))) : [];
    return bare ? [[name, bare] as const, ...nested] : [];
  });
}

/** Each value as a server may repeat it: as it is, and escaped for JSON or a URL. The longest come first. */
function spellings(secrets: (readonly [name: string, value: string])[]): string[] {
  const values = secrets.flatMap(([, value]) => [value, JSON.stringify(value).slice(1, -1), encodeURIComponent(value)]);
  return [...new Set(values)].sort((a, b) => b.length - a.length);
}

/** Takes credentials out of what a model wrote. Other header values stay: removing them could spoil a true answer. */
export class AnswerScrubber {
  readonly #credentials: string[];

  constructor(secrets: Secrets) {
    this.#credentials = spellings(bareValues(secrets).filter(([name, value]) => isCredential(name, value)));
  }

  text(text: string): string {
    return this.#credentials.reduce((rest, value) => rest.split(value).join(clip(value, KEPT) + REDACTED), text);
  }

  json<T>(value: T): T {
    if (value === undefined || this.#credentials.length === 0) return value;
    return JSON.parse(JSON.stringify(value), (_key, field) => (typeof field === "string" ? this.text(field) : field));
  }

  /** Passes chunks on unchanged, but holds them while they end in part of a credential. They join to `text()`. */
  stream(emit: (delta: string) => void): { push(delta: string): void; end(): void } {
    if (this.#credentials.length === 0) return { push: emit, end() {} };
    const heads = this.#credentials.map((value) => value.slice(0, KEPT + 1));
    let tail = "";
    let held: string[] = [];
    const release = (last: boolean) => {
      const raw = tail + held.join("");
      const clean = this.text(raw);
      if (!last && this.#credentials.some((value) => endsInPartOf(clean, value))) return;
      const chunks = clean === raw ? held : [clean.slice(tail.length)];
      tail = clean.slice(-KEPT);
      held = [];
      for (const chunk of chunks) emit(chunk);
    };
    return {
      push(delta) {
        // Nearly every chunk holds not even the start of a credential, and so needs no more than this search.
        const recent = tail + delta;
        if (held.length === 0 && !heads.some((head) => recent.includes(head))) {
          tail = recent.slice(-KEPT);
          emit(delta);
          return;
        }
        held.push(delta);
        release(false);
      },
      end: () => release(true),
    };
  }
}

function endsInPartOf(text: string, credential: string): boolean {
  const head = credential.slice(0, KEPT + 1);
  for (let at = text.indexOf(head); at >= 0; at = text.indexOf(head, at + 1)) {
    if (credential.startsWith(text.slice(at))) return true;
  }
  return false;
}

/** A `ModelError` that is safe to log and store. Anything else, such as an abort's reason, is the caller's own. */
export function scrubError(error: unknown, secrets: Secrets): unknown {
  if (!ModelError.is(error)) return error;
  let { message } = error;
  for (const value of spellings(bareValues(secrets))) {
    // A short value is removed only as a whole word, or the key "test" would take the end off "latest".
    if (value.length >= 8) message = message.replaceAll(value, REDACTED);
    else if (value.length >= 4) message = message.replace(wholeWord(value), REDACTED);
  }
  message = shorten(withoutCredentials(message), LONGEST_MESSAGE);
  return amendError(error, { message, text: new AnswerScrubber(secrets).json(error.text) });
}

function wholeWord(value: string): RegExp {
  return new RegExp(`(?<!\\w)${value.replace(/\W/g, "\\$&")}(?!\\w)`, "g");
}
