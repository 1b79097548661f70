import type { Model } from "../src/models/model.js";
import { childPipelines } from "../src/pipeline/children.js";
import type { Pipeline } from "../src/pipeline/definition.js";
import { isPipeline } from "../src/pipeline/pipeline.js";
import { RESERVED_PREFIX, undoActivity } from "../src/protocol/wire.js";

/** The pipelines that a worker serves, in every version, with the pipelines that they run as children. */
export class Catalogue {
  private readonly versions = new Map<string, Pipeline[]>();

  constructor(pipelines: readonly Pipeline[]) {
    if (!Array.isArray(pipelines) || pipelines.length === 0 || !pipelines.every(isPipeline)) {
      throw new TypeError(`A worker's "pipelines" must be a list of at least one pipeline.`);
    }
    for (const pipeline of pipelines) this.add(pipeline);
  }

  /** Without `version`, the highest. */
  find(id: string, version?: string): Pipeline | undefined {
    const served = this.versions.get(id);
    return version === undefined ? served?.at(-1) : served?.find((pipeline) => pipeline.version === version);
  }

  /** Every activity type that a run of these pipelines can schedule. */
  activityTypes(): Set<string> {
    const stages = [...this.versions.values()].flat().flatMap(({ plan }) => plan.stages);
    const tools = stages.flatMap((stage) => (stage.kind === "llm" ? Object.keys(stage.tools) : []));
    const undos = stages.flatMap((stage) => (stage.kind === "task" && stage.hasUndo ? undoActivity(stage.id) : []));
    return new Set([...stages.map(({ id }) => id), ...tools, ...undos]);
  }

  /** The models of every stage, in every pipeline and version. */
  models(): Model[] {
    const stages = [...this.versions.values()].flat().flatMap(({ stages }) => [...stages.values()]);
    return stages.flatMap((stage) => (stage.kind === "llm" ? stage.models : []));
  }

  /** Says that `what` is missing, and what is here. */
  explainMissing(what: string, taskQueue: string): string {
    const served = [...this.versions.values()]
      .flat()
      .filter(({ id }) => !id.startsWith(RESERVED_PREFIX))
      .map(({ id, version }) => `"${id}" version ${version}`);
    return `no worker on task queue "${taskQueue}" has ${what}. The last one asked serves ${served.join(", ")}. Check the name, or start a worker that exports it.`;
  }

  private add(pipeline: Pipeline): void {
    const known = this.find(pipeline.id, pipeline.version);
    if (known === pipeline) return;
    if (known) {
      throw new TypeError(`Two different pipelines are "${pipeline.id}" version ${pipeline.version}. Rename one.`);
    }
    const served = [...(this.versions.get(pipeline.id) ?? []), pipeline];
    served.sort((a, b) => a.version.localeCompare(b.version, "en", { numeric: true }));
    this.versions.set(pipeline.id, served);
    for (const child of pipeline.stages.values().flatMap(childPipelines)) this.add(child);
  }
}
