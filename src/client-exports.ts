// "restage/client". It stands above both folders, because batches are built on the client.
export {
  BatchError,
  type BatchObserver,
  type BatchOptions,
  type BatchResult,
  type RowResult,
  runBatch,
  type Tally,
} from "./batch/index.js";
export * from "./client/index.js";
