import { once } from "node:events";
import { createServer, request } from "node:http";
import type { AddressInfo } from "node:net";
import { pipeline } from "node:stream";
import { onTestFinished } from "vitest";

export interface KeyedRequest {
  kind: "create" | "read" | "cancel";
  key: string;
  responseId?: string;
}

/** Stands in front of the simulator, notes the key of each request, and refuses the keys in `revoked`. */
export async function keyGateway(simulatorUrl: string) {
  const seen: KeyedRequest[] = [];
  const revoked = new Set<string>();
  const server = createServer((incoming, outgoing) => {
    const { method, url = "", headers } = incoming;
    const key = headers.authorization?.replace("Bearer ", "") ?? "";
    const kind = method === "GET" ? "read" : url.endsWith("/cancel") ? "cancel" : "create";
    seen.push({ kind, key, responseId: /responses\/([^/?]+)/.exec(url)?.[1] });
    if (revoked.has(key)) {
      const error = { code: "invalid_api_key", message: `Incorrect API key provided: ${key}` };
      outgoing.writeHead(401, { "content-type": "application/json" }).end(JSON.stringify({ error }));
      return;
    }
    const onward = request(new URL(url, simulatorUrl), { method, headers }, (reply) => {
      outgoing.writeHead(reply.statusCode ?? 502, reply.headers).flushHeaders();
      pipeline(reply, outgoing, () => {});
    });
    incoming.pipe(onward).on("error", () => outgoing.destroy());
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => {
    server.close();
    server.closeAllConnections();
  });
  return { url: `http://127.0.0.1:${(server.address() as AddressInfo).port}/v1`, seen, revoked };
}
