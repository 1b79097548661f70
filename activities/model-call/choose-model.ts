import { findModel, refTo } from "../../src/models/find-model.js";
import { type Model, modelName } from "../../src/models/model.js";
import type { LlmDefinition } from "../../src/pipeline/definition.js";
import type { ModelRef } from "../../src/protocol/identity.js";
import { AttemptFailure } from "../execution/attempt-failure.js";
import type { StepContext } from "../worker-state.js";

/** The models that a stage would ask for this run. */
export class ModelChoice {
  /** In the order in which they are tried. */
  readonly picked: readonly [Model, ...Model[]];

  constructor(
    private readonly stage: LlmDefinition,
    private readonly context: StepContext,
  ) {
    const [first, ...rest] = [stage.pick(context.input.needs)].flat();
    if (!first || [first, ...rest].some((model) => !stage.models.includes(model))) {
      throw new AttemptFailure("invalid_request", `"model.pick" must return models that are in "model.among".`);
    }
    this.picked = [first, ...rest];
  }

  get firstChoice(): string {
    return modelName(this.picked[0]);
  }

  includes(name: string | undefined): boolean {
    return this.picked.some((model) => modelName(model) === name);
  }

  /** The first model that has not been given up. If a deploy has left none, it is the last. */
  next(givenUp: ModelRef[]): Model {
    return this.without(givenUp)[0] ?? this.picked.at(-1) ?? this.picked[0];
  }

  /** The models that are left when these have been given up. */
  without(givenUp: ModelRef[]): Model[] {
    return givenUp.reduce<Model[]>(
      (left, ref) => {
        const found = findModel(left, ref);
        return found ? left.toSpliced(left.indexOf(found), 1) : left;
      },
      [...this.picked],
    );
  }

  refTo(model: Model): ModelRef {
    return refTo(model, this.stage.models.indexOf(model), this.context.execution.args.origin.slice(-12));
  }
}
