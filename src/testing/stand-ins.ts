// A stand-in takes the place of a stage's first step. Plans stay as they are, so it works for every kind of stage, and
// for one item of a map as well as for all.
import { Context } from "@temporalio/activity";
import { Catalogue } from "../../activities/catalogue.js";
import { childPipelines, pipelineOfLabel } from "../pipeline/children.js";
import type { Awaitable, Pipeline, Stage, StageContext, StageDefinition } from "../pipeline/definition.js";
import { findNonJson } from "../protocol/json.js";
import { stageOfPath } from "../protocol/reuse.js";
import type { StepArgs } from "../protocol/steps.js";
import { RESERVED_PREFIX } from "../protocol/wire.js";

/** A stage's result, or a function that makes it from the stage's needs. */
export type StandIn<Value = unknown, Needs = Record<string, unknown>> =
  Value | ((needs: Needs, context: StageContext) => Awaitable<Value>);

interface Entry {
  target: StageDefinition | string;
  standIn: unknown;
}

export class StandIns {
  /** For each pipeline, one whose stages all run stand-ins. The worker serves these too, and no run starts them. */
  readonly doubles: Pipeline[];
  private readonly served: Pipeline[];
  /** The newest first. */
  private entries: Entry[] = [];
  private readonly chosen = new WeakMap<Context, Entry>();

  constructor(private readonly pipelines: readonly Pipeline[]) {
    // This refuses the list, if it is wrong, in the words that a worker would.
    new Catalogue(pipelines);
    this.served = [...new Set(pipelines.flatMap(withChildren))];
    this.doubles = this.served.map((pipeline) => ({
      ...pipeline,
      id: doubleId(pipeline.id),
      stages: new Map([...pipeline.stages].map(([id, stage]) => [id, this.doubleOf(stage)])),
    }));
  }

  add(stage: Stage | string, standIn: unknown): Disposable {
    const target = typeof stage === "string" ? stage : stage?.definition;
    const isKnown =
      typeof target === "string"
        ? this.pipelines.some((pipeline) => hasPath(pipeline, target.split("/")))
        : this.served.some(({ stages }) => target && stages.get(target.id) === target);
    const name = JSON.stringify(typeof stage === "string" ? stage : stage?.id);
    if (!isKnown) {
      const paths = [...new Set(this.pipelines.flatMap(pathsOf))].join(", ");
      throw new TypeError(`standIn(): the environment's pipelines have no stage ${name}. They have ${paths}.`);
    }
    const problem = typeof standIn === "function" ? undefined : findNonJson(standIn, "value");
    if (problem) throw new TypeError(`standIn(${name}): ${problem}, and a stage's result must be plain JSON.`);
    const entry = { target, standIn };
    this.entries.unshift(entry);
    return {
      [Symbol.dispose]: () => {
        this.entries = this.entries.filter((each) => each !== entry);
      },
    };
  }

  /** The arguments with which a step runs its stand-in, or those that it came with if it has none. */
  async redirect(context: Context, args: StepArgs, labelsOfRun: () => Promise<string[]>): Promise<StepArgs> {
    const pipeline = this.served.find(({ id, version }) => id === args.pipeline && version === args.version);
    // Only a stage's first step has the stage's own id.
    const stage = pipeline?.stages.get(args.step);
    if (!pipeline || !stage) return args;
    for (const entry of [...this.entries]) {
      const { target } = entry;
      const isMeant =
        typeof target === "string"
          ? target.split("/").at(-1) === stage.id && leadsTo(target, await labelsOfRun())
          : target === stage;
      if (!isMeant) continue;
      this.chosen.set(context, entry);
      return { ...args, pipeline: doubleId(pipeline.id) };
    }
    return args;
  }

  /** It has no `undo`, as the effect that the real one takes back has not happened. */
  private doubleOf({ id, needs, when, policy }: StageDefinition): StageDefinition {
    return {
      kind: "task",
      id,
      needs,
      when,
      // A test may hold a stand-in, and as a local activity that would hold the whole run.
      local: () => false,
      policy: { ...policy, leased: false, retry: { ...policy.retry, maximumAttempts: 1 } },
      run: (values, context) => {
        const standIn = this.chosen.get(Context.current())?.standIn;
        return typeof standIn === "function" ? standIn(values, context) : standIn;
      },
    };
  }
}

function doubleId(pipeline: string): string {
  return `${RESERVED_PREFIX}stand-ins:${pipeline}`;
}

function withChildren(pipeline: Pipeline): Pipeline[] {
  return [pipeline, ...pipeline.stages.values().flatMap(childPipelines).flatMap(withChildren)];
}

function pathsOf({ stages }: Pipeline): string[] {
  return [...stages.values()].flatMap((stage) => [
    stage.id,
    ...childPipelines(stage)
      .flatMap(pathsOf)
      .map((path) => `${stage.id}/${path}`),
  ]);
}

function hasPath({ stages }: Pipeline, [head = "", ...rest]: string[]): boolean {
  if (rest.length === 0) return stages.has(head);
  const stage = stages.get(stageOfPath(head));
  const children = head === stage?.id ? childPipelines(stage) : [pipelineOfLabel(stage, head)];
  return children.some((child) => child !== undefined && hasPath(child, rest));
}

/** Whether a path's stage is in the run that these labels lead to. `each` stands for `each[3]`, and for every other. */
function leadsTo(path: string, labels: string[]): boolean {
  const parts = path.split("/").slice(0, -1);
  return (
    parts.length === labels.length && labels.every((label, at) => [label, stageOfPath(label)].includes(parts[at] ?? ""))
  );
}
