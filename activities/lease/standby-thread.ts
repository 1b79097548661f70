// The entry point of the thread in standby.ts.
import { parentPort, workerData } from "node:worker_threads";
import { Connection } from "@temporalio/client";
import type { StandbyMessage } from "./standby.js";

const DEADLINE_MS = 1_000;

// The next beat is the retry, so the SDK's own are left out.
const connection = Connection.lazy({ ...workerData, interceptors: [] });
const timers = new Map<string, NodeJS.Timeout>();

parentPort?.on("message", ({ id, request, afterMs }: StandbyMessage) => {
  clearInterval(timers.get(id));
  timers.delete(id);
  if (!request) return;
  const send = () => connection.workflowService.recordActivityTaskHeartbeatById(request);
  // When the main thread is back, it finds out for itself whether the lease has lapsed.
  const beat = (): void => void connection.withDeadline(Date.now() + DEADLINE_MS, send).catch(() => undefined);
  timers.set(id, setInterval(beat, afterMs));
});
