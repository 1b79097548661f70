// A page whose answer survives a reload, and the death of the worker.
//   npx restage dev examples/browser/pipeline.ts
//   npx tsx examples/browser/server.ts
import { randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import { serve } from "@hono/node-server";
import { Hono } from "hono";
import { connect, sseResponse } from "restage/client";
import { answer } from "./pipeline.js";

const client = await connect();
const page = readFileSync(new URL("./index.html", import.meta.url), "utf8");

// Whoever knows a run's random id can read it. A real site also checks that the run is the visitor's.
const app = new Hono()
  .get("/", (c) => c.html(page))
  .post("/runs", async (c) => {
    const id = randomUUID();
    await client.start(answer, await c.req.json<string>(), { id: `web-${id}`, live: true });
    return c.json({ id });
  })
  .get("/runs/:id", (c) => sseResponse(client.get(`web-${c.req.param("id")}`, answer), { request: c.req.raw }));

serve({ fetch: app.fetch, hostname: "127.0.0.1", port: Number(process.env.PORT ?? 3000) }, ({ port }) =>
  console.log(`Open http://127.0.0.1:${port}`),
);
