export type { LedgerEntry, RequestRecord } from "./ledger.js";
export type { Faults, SimulatorOptions } from "./options.js";
export type { HttpError, Reply, Responder, SimulatedRequest } from "./reply.js";
export { type Simulator, startSimulator } from "./server.js";
