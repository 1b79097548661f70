export * from "./simulator/index.js";
export { startTemporal, type TemporalServer, type TemporalServerOptions } from "./temporal-server.js";
