import type { Duration } from "@temporalio/common";
import { OUTCOME_UNKNOWN } from "../protocol/result.js";
import type { TagsContext } from "../protocol/tags.js";
import { checkCount, checkFunction, checkKeys, refuse } from "./checks.js";
import { POLICY_KEYS, type Policy, type PolicyOptions, resolvePolicy, toMs } from "./policy.js";

/** A connected `Client` of `@modelcontextprotocol/client`, or a transport. It is spelled out, as that package is optional. */
export type McpConnection = { close(): Promise<void> } & (
  | { callTool(...args: never[]): unknown }
  | { start(): Promise<void> }
);

/** Makes a new connection each time, for runs with these tags. Restage closes it. `signal` fires if it takes too long. */
export type ConnectToServer = (
  context: TagsContext & { signal: AbortSignal },
) => McpConnection | Promise<McpConnection>;

/** Tools are named here as their server names them. `startToCloseTimeout`, for one call, is 60 s by default. */
export interface McpOptions extends PolicyOptions {
  /** Comes before the name of each tool, as in `github_search`, and tells the server from others across deploys. */
  name?: string;
  /** The tools to offer. Default: all that the server lists. */
  only?: readonly string[];
  /** Makes each call, or each one that the function picks, wait for a person's yes. */
  approval?: boolean | ((tool: string, args: Record<string, unknown>, context: TagsContext) => boolean);
  /** After this the call counts as denied. Default: no limit. */
  approvalTimeout?: Duration;
  /** The tools whose arguments and results `chatHandler` may send to a browser, or true for all. Default: none. */
  shown?: boolean | readonly string[];
  /** The tools that may be called again when it is not known whether a call took effect. Default: none. */
  idempotent?: boolean | readonly string[];
  /** When the server cannot list its tools: `"fail"`, the default, fails the stage, and `"skip"` goes on without them. */
  onUnavailable?: "fail" | "skip";
  /** For connecting, and for listing the tools. Default 20 s. */
  connectTimeout?: Duration;
  /** How many connections a worker keeps, of which each set of tags has its own. Default 20. */
  maxConnections?: number;
}

/** The tools of an MCP server, as an entry of a stage's `tools`. */
export interface McpTools extends Pick<McpOptions, "name" | "only" | "onUnavailable"> {
  readonly kind: "restage:mcp";
  readonly connect: ConnectToServer;
  readonly shown: boolean | readonly string[];
  readonly policy: Policy;
  readonly approvalTimeoutMs?: number;
  readonly connectTimeoutMs: number;
  readonly maxConnections: number;
  needsApproval(tool: string, args: Record<string, unknown>, context: TagsContext): boolean;
  policyOf(tool: string): Policy;
}

const KEYS = [
  ...["name", "only", "approval", "approvalTimeout", "shown", "idempotent", "onUnavailable"],
  ...["connectTimeout", "maxConnections", ...POLICY_KEYS],
];

/** Offers a model the tools of an MCP server. Only workers connect to it, and each call is an activity. */
export function mcpTools(connectToServer: ConnectToServer, options: McpOptions = {}): McpTools {
  const where = "mcpTools()";
  checkFunction(where, "connectToServer", connectToServer);
  checkKeys(where, options, KEYS);
  const { name, only, approval = false, approvalTimeout, shown = false, idempotent = false, onUnavailable } = options;
  if (name !== undefined && (typeof name !== "string" || !/^[\w-]{1,24}$/.test(name))) {
    refuse(where, `"name" must be 1 to 24 letters, digits, _ or -.`);
  }
  if (only !== undefined && !isNames(only)) refuse(where, `"only" must be a list of names.`);
  for (const [field, value] of Object.entries({ shown, idempotent })) {
    if (typeof value !== "boolean" && !isNames(value))
      refuse(where, `"${field}" must be true, false or a list of names.`);
  }
  if (typeof approval !== "boolean") checkFunction(where, "approval", approval);
  if (![undefined, "fail", "skip"].includes(onUnavailable)) refuse(where, `"onUnavailable" must be "fail" or "skip".`);

  const policy = resolvePolicy(
    where,
    { ...options, startToCloseTimeout: options.startToCloseTimeout ?? "60s" },
    "code",
  );
  const nonRetryableErrorTypes = [...policy.retry.nonRetryableErrorTypes, ...OUTCOME_UNKNOWN];
  const atMostOnce: Policy = { ...policy, retry: { ...policy.retry, nonRetryableErrorTypes } };
  return {
    kind: "restage:mcp",
    connect: connectToServer,
    name,
    only,
    shown,
    onUnavailable,
    policy,
    approvalTimeoutMs: approvalTimeout === undefined ? undefined : toMs(where, "approvalTimeout", approvalTimeout),
    connectTimeoutMs: toMs(where, "connectTimeout", options.connectTimeout ?? "20s"),
    maxConnections: checkCount(where, "maxConnections", options.maxConnections ?? 20),
    needsApproval: (tool, args, { tags }) =>
      Boolean(typeof approval === "function" ? approval(tool, args, { tags }) : approval),
    policyOf: (tool) => (includesTool(idempotent, tool) ? policy : atMostOnce),
  };
}

export function isMcpTools(entry: unknown): entry is McpTools {
  return Object(entry).kind === "restage:mcp";
}

export function includesTool(tools: boolean | readonly string[], tool: string): boolean {
  return typeof tools === "boolean" ? tools : tools.includes(tool);
}

function isNames(value: unknown): boolean {
  return Array.isArray(value) && value.every((each) => typeof each === "string");
}
