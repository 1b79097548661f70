// Loaded once for each worker, so that a run does not evaluate the workflow's modules again. They hold no state.
import "./index.js";

// The SDK formats a stack trace for every promise that a workflow makes, which took a third of the workflow
// thread's time. No user code runs here. To debug the workflow itself, replay a history with `workflowsPath`.
Error.stackTraceLimit = 0;
