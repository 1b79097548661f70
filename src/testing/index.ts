export * from "./simulator/index.js";
export type { StandIn } from "./stand-ins.js";
export { startTemporal, type TemporalServer, type TemporalServerOptions } from "./temporal-server.js";
export { createTestEnvironment, type TestEnvironment, type TestEnvironmentOptions } from "./test-environment.js";
export type { SkipTimeOptions } from "./virtual-clock.js";
