import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { errorBody } from "./api-error.js";
import type { SimulatedBatch } from "./batch.js";
import { Exchange } from "./exchange.js";
import type { SimulatedFile } from "./file-store.js";
import type { LedgerEntry, RequestRecord } from "./ledger.js";
import type { Faults, SimulatorOptions } from "./options.js";
import { Provider } from "./provider.js";
import type { Reply, Responder } from "./reply.js";
import { identify, serve } from "./routes.js";

export interface Simulator extends AsyncDisposable {
  /** The value for `OPENAI_BASE_URL`. */
  readonly url: string;
  /** Every response and chat completion that was billed, oldest first. */
  readonly ledger: LedgerEntry[];
  readonly requests: RequestRecord[];
  /** Every batch that was submitted, oldest first. */
  readonly batches: readonly SimulatedBatch[];
  /** The files that have not been deleted, by id. */
  readonly files: ReadonlyMap<string, SimulatedFile>;
  faults: Faults;
  /** Sets how requests are answered. With no argument, the default answer is back. */
  reply(responder?: Responder | Reply | string): void;
  /** Adds replies that are each used once, in order, ahead of the responder. */
  next(...replies: (Reply | string)[]): void;
  /** From now on this response gives 404. It stays in the ledger. */
  forget(id: string): void;
  /** How many streams are being read now. */
  readonly openStreams: number;
  /** Cuts every open stream. Background responses go on. */
  dropConnections(): void;
  close(): Promise<void>;
}

/** Starts a local stand-in for the OpenAI API. */
export async function startSimulator(options: SimulatorOptions = {}): Promise<Simulator> {
  const provider = new Provider(options);
  const open = new Set<Exchange>();
  // An idle socket is left for the client to close: a server that closes it first can lose a POST that nobody scripted.
  const server = createServer({ keepAliveTimeout: 0 }, (request, response) => {
    const record = identify(request);
    if (!record) {
      const error = errorBody({ status: 404, message: `The simulator has no ${request.method} ${request.url}.` });
      response.writeHead(404, { "content-type": "application/json" }).end(JSON.stringify({ error }));
      return;
    }
    const exchange = new Exchange(request, response, record);
    open.add(exchange);
    exchange.onClose(() => open.delete(exchange));
    void serve(provider, exchange);
  });
  await once(server.listen({ host: "127.0.0.1", port: options.port ?? 0, backlog: 4096 }), "listening");
  // A server that listens on TCP has an address with a port.
  const { port } = server.address() as AddressInfo;

  async function close(): Promise<void> {
    const closed = new Promise((resolve) => server.close(resolve));
    server.closeAllConnections();
    provider.close();
    await closed;
  }

  return {
    url: `http://127.0.0.1:${port}/v1`,
    ledger: provider.ledger.entries,
    requests: provider.ledger.requests,
    batches: provider.batches,
    files: provider.files.files,
    get faults() {
      return provider.faults;
    },
    set faults(faults) {
      provider.faults = faults;
    },
    reply(responder) {
      provider.responder = responder;
    },
    next(...replies) {
      provider.oneShotReplies.push(...replies);
    },
    forget(id) {
      provider.responses.delete(id);
    },
    get openStreams() {
      return [...open].filter((exchange) => exchange.streaming).length;
    },
    dropConnections() {
      for (const exchange of open) if (exchange.streaming) exchange.cut();
    },
    close,
    [Symbol.asyncDispose]: close,
  };
}
