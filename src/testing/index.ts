export { startTemporal, type TemporalServer, type TemporalServerOptions } from "./temporal-server.js";
