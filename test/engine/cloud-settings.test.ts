import { once } from "node:events";
import { readFileSync } from "node:fs";
import { connect as connectHttp2, createSecureServer } from "node:http2";
import { join } from "node:path";
import { execa } from "execa";
import { expect, onTestFinished, vi } from "vitest";
import { test } from "../support/rig.js";
import { collect, deltas } from "../support/watch.js";

/** Stands in for Temporal Cloud: TLS in front of the test server, and an API key on every call. */
async function gateway(rig) {
  const [key, cert] = ["key.pem", "cert.pem"].map((name) => join(rig.dir, name));
  await execa("openssl", [
    ...["req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "1", "-keyout", key, "-out", cert],
    ...["-subj", "/CN=localhost", "-addext", "subjectAltName=DNS:localhost", "-addext", "basicConstraints=CA:FALSE"],
  ]);
  const upstream = connectHttp2(`http://${rig.address}`).on("error", () => {});
  const keys = new Set();
  const server = createSecureServer({ key: readFileSync(key), cert: readFileSync(cert) });
  server.on("stream", (stream, { ":scheme": _, ...headers }) => {
    keys.add(headers.authorization);
    let trailers = {};
    const call = upstream.request(headers).on("trailers", (given) => {
      trailers = given;
    });
    call
      .on("error", () => stream.destroy())
      .on("response", (head) => {
        if (stream.destroyed) return;
        stream.respond(head, "grpc-status" in head ? { endStream: true } : { waitForTrailers: true });
        if (!("grpc-status" in head)) call.pipe(stream);
      });
    stream
      .on("error", () => {})
      .on("close", () => call.close())
      .on("wantTrailers", () => stream.sendTrailers(trailers));
    stream.pipe(call);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => {
    server.close();
    upstream.destroy();
  });
  return { address: `127.0.0.1:${server.address().port}`, cert, keys };
}

test("an API key, TLS and a namespace from Temporal's variables reach the worker, the client and events", async ({
  rig,
}) => {
  const namespace = rig.taskQueue;
  const { workflowService } = rig.client.temporal;
  await workflowService.registerNamespace({ namespace, workflowExecutionRetentionPeriod: { seconds: 86_400 } });
  const ready = () =>
    workflowService.describeTaskQueue({ namespace, taskQueue: { name: "any" } }).catch(() => undefined);
  await expect.poll(ready).toBeDefined();
  const { address, cert, keys } = await gateway(rig);
  const settings = {
    TEMPORAL_ADDRESS: address,
    TEMPORAL_NAMESPACE: namespace,
    TEMPORAL_API_KEY: "cloud-key",
    TEMPORAL_TLS_SERVER_CA_CERT_PATH: cert,
    TEMPORAL_TLS_SERVER_NAME: "localhost",
  };
  await rig.spawn(new URL("./fixtures/pipelines.mjs", import.meta.url), settings);
  for (const [name, value] of Object.entries(settings)) vi.stubEnv(name, value);
  onTestFinished(() => void vi.unstubAllEnvs());

  const run = await (await rig.connect({ address: undefined })).start("essay", { topic: "bees" }, { live: true });
  expect(deltas(await collect(run.events())).join("")).toBe((await run.result()).output);
  expect([...keys]).toEqual(["Bearer cloud-key"]);
  await expect(rig.client.get(run.id).status()).rejects.toThrow(/no run .* in namespace "default"/);
});
