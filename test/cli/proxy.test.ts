import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { createServer as createSecureServer } from "node:https";
import { connect } from "node:net";
import { join } from "node:path";
import { execa } from "execa";
import { expect, inject, onTestFinished, test } from "vitest";
import { project, restage } from "./restage.js";

/** Asks each server as the worker loads it, which is all that this test needs of a worker. */
const PIPELINES = `
  import { chatCompletions } from "restage";
  const outcomes = {};
  for (const [name, baseURL] of Object.entries(JSON.parse(process.env.SERVERS))) {
    const call = chatCompletions("m", { baseURL }).respond({ userMessage: "Hi" });
    outcomes[name] = await call.catch(({ code, billed, message }) => ({ code, billed, message }));
  }
  process.stdout.write(JSON.stringify(outcomes), () => process.exit(0));
  await new Promise(() => {});`;

async function hostOf(server) {
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close().closeAllConnections());
  return `127.0.0.1:${server.address().port}`;
}

test("a worker's model calls go through the proxy, but not to NO_PROXY or a plain local server", async () => {
  const { cwd } = project({ "pipelines.mjs": PIPELINES });
  const flags = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -keyout key.pem -out cert.pem";
  await execa("openssl", [...flags.split(" "), "-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"], { cwd });
  const [key, cert] = ["key.pem", "cert.pem"].map((name) => readFileSync(join(cwd, name)));
  const answer = (_, response) => response.end(JSON.stringify({ choices: [{ message: { content: "Hello" } }] }));
  const [proxied, exempt, barred] = await Promise.all(
    [1, 2, 3].map(() => hostOf(createSecureServer({ key, cert }, answer))),
  );
  const local = await hostOf(createServer(answer));

  const asked = [];
  const proxy = createServer((request, response) => {
    asked.push([request.url]);
    response.writeHead(403).end();
  });
  proxy.on("connect", ({ url, headers }, socket) => {
    asked.push([url, headers["proxy-authorization"]]);
    socket.on("error", () => {});
    if (url !== proxied) return socket.end("HTTP/1.1 403 Forbidden\r\n\r\n");
    const upstream = connect(Number(proxied.split(":")[1]), "127.0.0.1").on("error", () => socket.destroy());
    socket.write("HTTP/1.1 200 OK\r\n\r\n");
    socket.pipe(upstream).pipe(socket);
  });
  const address = `http://me:hunter2@${await hostOf(proxy)}`;

  const secure = Object.entries({ proxied, exempt, barred }).map(([name, host]) => [name, `https://${host}/v1`]);
  const env = {
    ...{ HTTPS_PROXY: address, HTTP_PROXY: address, NO_PROXY: exempt, https_proxy: "", http_proxy: "", no_proxy: "" },
    SERVERS: JSON.stringify({ ...Object.fromEntries(secure), local: `http://${local}/v1` }),
    NODE_EXTRA_CA_CERTS: join(cwd, "cert.pem"),
    TEMPORAL_ADDRESS: inject("temporal").address,
  };
  const { stdout } = await restage(["worker", "pipelines.mjs"], { cwd, env });
  expect(asked).toEqual([proxied, barred].map((host) => [host, `Basic ${btoa("me:hunter2")}`]));
  expect(JSON.parse(stdout)).toMatchObject({
    proxied: { output: "Hello" },
    exempt: { output: "Hello" },
    local: { output: "Hello" },
    barred: { code: "unavailable", billed: false, message: expect.stringMatching(/403.*HTTPS_PROXY/) },
  });
  expect(stdout).not.toContain("hunter2");
});
