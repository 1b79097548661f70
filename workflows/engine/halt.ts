// Halting is gentler than cancelling. Once nothing can use a result, nothing new starts and nobody is waited for, but
// attempts in flight finish: they are paid for, and a rerun can use them. Format 1 runs never halt.
import { CancellationScope, condition, defineSignal, setHandler } from "@temporalio/workflow";
import { type Failure, HALTED } from "../../src/protocol/result.js";
import { SIGNAL } from "../../src/protocol/wire.js";
import { signalIfOpen } from "./signal-if-open.js";

export const HALT_FAILURE: Readonly<Failure> = {
  code: HALTED,
  message: "it was stopped, because nothing could use its result any more.",
};

/** Calls `listener` when this workflow's parent tells it to halt. */
export function onHaltSignal(listener: () => void): void {
  setHandler(defineSignal(SIGNAL.halt), listener);
}

/** Tells a child to halt as soon as `shouldHalt` holds. Call the returned function when the child has ended. */
export function haltChildWhen(workflowId: string, shouldHalt: () => boolean): () => void {
  let ended = false;
  void CancellationScope.nonCancellable(async () => {
    await condition(() => ended || shouldHalt());
    if (!ended) await signalIfOpen(workflowId, SIGNAL.halt);
  });
  return () => {
    ended = true;
  };
}
