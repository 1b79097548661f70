import { CancellationScope, defineSignal, setHandler, workflowInfo } from "@temporalio/workflow";
import { jsonBytes, paginate } from "../../src/protocol/json.js";
import { PAGE_BYTES } from "../../src/protocol/limits.js";
import { areUndos, type Undo } from "../../src/protocol/undo.js";
import { SIGNAL } from "../../src/protocol/wire.js";
import { signalIfOpen } from "./signal-if-open.js";
import type { TaskGate } from "./task-gate.js";

/**
 * What a workflow's children have undone, or have left for it to undo. It comes by signal and not with a child's result,
 * because a child that is cancelled has none.
 */
export class HandedUndos {
  private readonly byWork = new Map<string, Undo>();

  constructor(onHanded?: (undos: Undo[]) => void) {
    setHandler(defineSignal<[unknown]>(SIGNAL.undos), (undos) => {
      if (!areUndos(undos)) return;
      // After a reset, the children of the run that was replaced hand over too.
      for (const undo of undos) this.byWork.set(undo.work, undo);
      onHanded?.(undos);
    });
  }

  /** In the order in which the work was done. */
  get list(): Undo[] {
    return [...this.byWork.values()];
  }
}

/** Gives undos to the workflow's parent, which has them before it learns that this workflow has closed. */
export async function handOver(gate: TaskGate, undos: Undo[]): Promise<void> {
  const { parent } = workflowInfo();
  if (!parent) return;
  for (const { items } of paginate(undos, PAGE_BYTES)) {
    await gate.take(jsonBytes(items));
    await CancellationScope.nonCancellable(() => signalIfOpen(parent.workflowId, SIGNAL.undos, items));
  }
}
