import { once } from "node:events";
import { connect, createServer, type IncomingHttpHeaders, type ServerHttp2Stream } from "node:http2";
import { basename } from "node:path";
import { freePort } from "../../src/testing/free-port.js";

const HOST = "127.0.0.1";

export interface CountingProxy {
  address: string;
  /** The gRPC method of every request so far, such as `SignalWorkflowExecution`. */
  methods: readonly string[];
  close(): void;
}

/** Passes gRPC requests on to the server at `target`, unchanged, and notes the method of each. */
export async function startCountingProxy(target: string): Promise<CountingProxy> {
  const methods: string[] = [];
  const upstream = connect(`http://${target}`);

  function forward(caller: ServerHttp2Stream, headers: IncomingHttpHeaders): void {
    methods.push(basename(String(headers[":path"])));
    const request = upstream.request(headers);
    let trailers: IncomingHttpHeaders = {};
    request.on("trailers", (received) => {
      trailers = received;
    });
    request.on("response", (response) => {
      if (caller.closed || caller.destroyed) return;
      // A refusal has its status among the headers, and neither a body nor trailers.
      if ("grpc-status" in response) {
        caller.respond(response, { endStream: true });
        request.resume();
        return;
      }
      caller.respond(response, { waitForTrailers: true });
      caller.on("wantTrailers", () => caller.sendTrailers(trailers));
      request.pipe(caller);
    });
    // Either side may give up on a long poll, and the other must then hear of it.
    request.on("error", (error) => caller.destroy(error));
    caller.on("error", () => request.destroy()).on("close", () => request.destroy());
    caller.pipe(request);
  }

  const port = await freePort();
  const server = createServer().on("stream", forward).listen(port, HOST);
  await once(server, "listening");
  return {
    address: `${HOST}:${port}`,
    methods,
    close() {
      upstream.destroy();
      server.close();
    },
  };
}
