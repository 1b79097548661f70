import { createHash, createHmac } from "node:crypto";
import type { ModelAccount } from "../model.js";

const DEFAULT_BASE_URL = "https://api.openai.com/v1";
const HASH_LENGTH = 16;

/** These describe a request or a process, so two workers that use one account may send different values. */
const INCIDENTAL_HEADER =
  /trace|span|baggage|request-?id|correlation|session|idempoten|cache|metadata|timeout|user-agent|referer|title/;

/** The settings that decide where a request goes and who pays for it. */
export interface AccountSettings {
  baseURL: string | undefined;
  apiKey: unknown;
  organization: unknown;
  project: unknown;
  /** Of two with the same name, the later one is sent. */
  headers: readonly (readonly [name: string, value: unknown])[];
}

/** Hashes the settings, so that the result can be stored. Equal settings give equal hashes however they are written. */
export function accountOf(settings: AccountSettings, salt: string): ModelAccount {
  const { address, credentials } = splitUrl(settings.baseURL || DEFAULT_BASE_URL);
  const headers = new Map([
    ["openai-organization", settings.organization],
    ["openai-project", settings.project],
    ...settings.headers.map(([name, value]) => [name.toLowerCase(), value] as const),
  ]);
  const selecting = [...headers]
    .filter(([name, value]) => textOf(value) && !INCIDENTAL_HEADER.test(name))
    .map(([name, value]) => `${name}: ${textOf(value)}`)
    .sort();
  const identity = JSON.stringify([textOf(settings.apiKey), credentials, selecting]);
  const simulator = process.env.RESTAGE_SIMULATOR_URL;
  return {
    endpoint: createHash("sha256").update(address).digest("base64url").slice(0, HASH_LENGTH),
    key: createHmac("sha256", salt).update(identity).digest("base64url").slice(0, HASH_LENGTH),
    ...(simulator && splitUrl(simulator).address === address && { simulated: true }),
  };
}

function textOf(value: unknown): string {
  return typeof value === "string" ? value.trim() : "";
}

/** The query counts among the credentials, because some gateways take their key there. */
function splitUrl(url: string): { address: string; credentials: string[] } {
  if (!URL.canParse(url)) return { address: url, credentials: [] };
  const { origin, pathname, username, password, search } = new URL(url);
  return { address: origin + pathname.replace(/\/+$/, ""), credentials: [username, password, search] };
}
