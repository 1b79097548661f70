import { startTemporal } from "restage/testing";

process.send((await startTemporal()).address);
