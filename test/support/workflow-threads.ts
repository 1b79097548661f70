// Starting a worker's workflow thread takes half a second of CPU, which is more than most tests need for all else.
// So a worker in a test's own process takes over the thread of one that has stopped. Worker processes start their own.
import { Worker } from "@temporalio/worker";
import { workflowBundle } from "restage/worker";

// biome-ignore lint/complexity/useLiteralKeys: the method is protected
const start = Worker["createWorkflowCreator"];
const idle: Awaited<ReturnType<typeof start>>[] = [];

const startOrReuse: typeof start = async (bundle, options, logger) => {
  const isUsual =
    bundle.filename === workflowBundle.codePath &&
    options.isolateExecutionTimeoutMs === undefined &&
    options.reuseV8Context &&
    !options.debugMode &&
    !options.patchActivationCallback;
  if (!isUsual) return start.call(Worker, bundle, options, logger);
  const thread = idle.pop() ?? (await start.call(Worker, bundle, options, logger));
  return {
    createWorkflow: (workflow) => thread.createWorkflow(workflow),
    destroy: async () => void idle.push(thread),
  };
};

export function reuseWorkflowThreads(): void {
  Object.assign(Worker, { createWorkflowCreator: startOrReuse });
}
