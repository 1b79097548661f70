export type { SimulatedBatch } from "./batch.js";
export type { SimulatedFile } from "./file-store.js";
export type { LedgerEntry, RequestRecord } from "./ledger.js";
export type { BatchFaults, Faults, SimulatorOptions } from "./options.js";
export type { RateLimit } from "./rate-limiter.js";
export type { HttpError, Reply, Responder, SimulatedRequest } from "./reply.js";
export { type Simulator, startSimulator } from "./server.js";
