// What an error of the MCP client says about its request. They are read by shape, as the package may not be loaded.

/** With these an HTTP server turns a request away before any tool sees it. */
const REFUSING_STATUSES = new Set([400, 401, 403, 429]);
const UNSENT_CODES = new Set(["NOT_CONNECTED", "ENOTFOUND", "EAI_AGAIN", "UND_ERR_CONNECT_TIMEOUT"]);

/** Whether the server itself answered with this error. JSON-RPC's codes are numbers, and the client's own are text. */
export function isAnswer(error: unknown): boolean {
  return !(error instanceof DOMException) && typeof Object(error).code === "number";
}

/** Whether nothing listens at an HTTP server's address, or what does has forgotten the session. */
export function isServerGone(error: unknown): boolean {
  const { status, cause } = Object(error);
  return status === 404 || cause?.code === "ECONNREFUSED";
}

export function wasNotDelivered(error: unknown): boolean {
  const { name, status, code, cause } = Object(error);
  if (isServerGone(error) || name === "UnauthorizedError" || REFUSING_STATUSES.has(status)) return true;
  return UNSENT_CODES.has(code) || UNSENT_CODES.has(cause?.code);
}
