import { type Model, modelName } from "../models/model.js";
import { messageOf } from "../protocol/text.js";
import type { ChatStageContext } from "./chat-stage.js";
import type { ChatRequest, JsonValue } from "./request.js";
import { withTimeLimit } from "./time-limit.js";

/** This is below a local stage's own timeout, because that would fail the run and a slow router must not. */
const ROUTER_TIMEOUT_MS = 20_000;

export interface RouteDecision {
  /** One of the router's `models`. Without one, the pipeline's model answers. */
  model?: Model;
  reason?: string;
  /** From 0 to 1. */
  confidence?: number;
}

/** Picks the model, after every stage has run. If it throws or picks nothing, the pipeline's model answers. */
export interface Router {
  /** Every model that `route` may pick. The run records which, so that another worker can find it again. */
  readonly models: readonly Model[];
  /** Runs a quick, pure router as a local activity. Default false. */
  readonly local?: boolean;
  route(
    request: ChatRequest,
    context: Pick<ChatStageContext, "signal" | "tags">,
  ): RouteDecision | undefined | Promise<RouteDecision | undefined>;
}

/** A router's decision as the run records it. */
export interface Route {
  /** The position among the router's models. Absent when the pipeline's model answers. */
  index?: number;
  metadata: Record<string, JsonValue>;
}

export async function decideRoute(
  router: Router,
  request: ChatRequest,
  { signal, tags, warn }: Pick<ChatStageContext, "signal" | "tags" | "warn">,
): Promise<Route> {
  try {
    const decided = withTimeLimit({ what: "The router", ms: ROUTER_TIMEOUT_MS, signal }, (limited) =>
      router.route(request, { signal: limited, tags }),
    );
    const { model, reason, confidence } = (await decided) ?? {};
    const index = model ? router.models.indexOf(model) : undefined;
    if (model && index === -1) throw new Error(`The router picked ${modelName(model)}, which is not in its models.`);
    const metadata: Route["metadata"] = {};
    if (model) metadata["router.model"] = modelName(model);
    // A reason may quote an error or a cut query, so it is made safe to store in the same way as an error's message.
    if (reason) metadata["router.reason"] = messageOf(reason);
    if (confidence !== undefined && Number.isFinite(confidence)) metadata["router.confidence"] = confidence;
    return { index, metadata };
  } catch (error) {
    signal.throwIfAborted();
    warn("failed_open", messageOf(error));
    return { metadata: { "router.error": messageOf(error) } };
  }
}
