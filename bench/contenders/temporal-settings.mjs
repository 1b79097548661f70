// What both Temporal peers use: the quickest recovery that was found, in place of Temporal's defaults.

const taskQueue = "bench";

export const START = { taskQueue, workflowTaskTimeout: "2s" };

export const WORKER = {
  taskQueue,
  stickyQueueScheduleToStartTimeout: "1s",
  maxConcurrentActivityTaskExecutions: 2_000,
};

export const ACTIVITY = { startToCloseTimeout: "10m", retry: { initialInterval: "100ms", maximumInterval: "1s" } };

export const STREAMING_ACTIVITY = { ...ACTIVITY, heartbeatTimeout: "2s" };
