import { findReaders } from "../models/find-model.js";
import type { Pipeline } from "../pipeline/definition.js";
import { ChunkListener } from "../protocol/chunk-listener.js";
import type { Report } from "../protocol/facts.js";
import { reasoningRoom } from "../protocol/state/reasoning-and-citations.js";
import type { RunState } from "../protocol/state/run-state.js";

/**
 * Reads each open response straight from its provider, which is quicker than history and goes on while the worker
 * is dead. Its chunks pass through the run's reducer like history's, so whichever lane is first delivers each one.
 */
export class ProviderLane {
  private readonly reading = new Map<string, AbortController>();

  constructor(
    private readonly pipeline: Pipeline,
    private readonly state: RunState,
    private readonly deliver: (report: Report) => void,
  ) {}

  /** Follows the responses that are open now, and drops the ones that have ended. */
  sync(): void {
    if (this.state.plan?.version !== this.pipeline.version) return;
    const open = new Set<string>();
    for (const [id, stageState] of this.state.stages) {
      const { call } = stageState;
      if (call.phase.name !== "saved") continue;
      const { request, responseId } = call.phase;
      open.add(responseId);
      const stage = this.pipeline.stages.get(id);
      if (this.reading.has(responseId) || stage?.kind !== "llm") continue;

      const controller = new AbortController();
      this.reading.set(responseId, controller);
      const listener = new ChunkListener(reasoningRoom(this.state, stageState), (fact) => {
        if (call.phase.name === "saved" && call.phase.request === request) {
          this.deliver({ step: request.step, facts: [fact] });
        }
      });
      // If this lane fails, history carries on.
      findReaders(stage.models, request.model)[0]
        ?.model.background?.watch?.(responseId, {
          signal: controller.signal,
          tags: this.state.tags,
          ...listener.callbacks,
          hostedTools: stage.hostedTools,
        })
        .catch(() => undefined);
    }
    this.stop((responseId) => !open.has(responseId));
  }

  stop(which: (responseId: string) => boolean = () => true): void {
    for (const [responseId, controller] of this.reading) {
      if (!which(responseId)) continue;
      controller.abort();
      this.reading.delete(responseId);
    }
  }
}
