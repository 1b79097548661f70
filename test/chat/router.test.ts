import { expect, test } from "vitest";
import { decideRoute } from "../../src/chat/router.js";
import { requestOf } from "./turns.js";

const said = "https://svc:hunter2@127.0.0.1/route cannot place 😡".slice(0, -1);

test.each([
  ["reason", () => ({ reason: said })],
  ["error", () => Promise.reject(new Error(said))],
])("a router's %s is stored with no password and no half of a character", async (field, route) => {
  const context = { signal: new AbortController().signal, warn() {} };
  const { metadata } = await decideRoute({ models: [], route }, requestOf({}), context);
  expect(metadata[`router.${field}`]).toBe("https://[redacted]@127.0.0.1/route cannot place \ufffd");
});
