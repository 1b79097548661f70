import {
  type Attributes,
  propagation,
  ROOT_CONTEXT,
  type Span,
  SpanKind,
  SpanStatusCode,
  trace,
  context as tracing,
} from "@opentelemetry/api";
import type { Context } from "@temporalio/activity";
import { type LlmResponse, modelName } from "../src/models/model.js";
import { ModelError } from "../src/models/model-error.js";
import type { Fact } from "../src/protocol/facts.js";
import { type StepArgs, stageOfStep } from "../src/protocol/steps.js";
import type { Tags } from "../src/protocol/tags.js";
import type { TokenUsage } from "../src/protocol/usage.js";
import { RATE_LIMIT_WARNING } from "../src/protocol/wire.js";
import type { ModelCall } from "./model-call/stream.js";

// Spans, metrics and logs hold names, ids, tags, codes and counts. They never hold a prompt, an answer or an error's text.

const tracer = trace.getTracer("restage");

function failed(span: Span, error: unknown): void {
  const { code, type } = Object(error);
  span.setStatus({ code: SpanStatusCode.ERROR }).setAttribute("error.type", String(type ?? code ?? "error"));
}

function tagAttributes(tags: Tags = {}): Attributes {
  return Object.fromEntries(Object.entries(tags).map(([name, value]) => [`restage.tag.${name}`, value]));
}

/** Runs a step in a span that continues the trace of whoever started the run. */
export function traceStep<T>({ info }: Context, args: StepArgs, work: () => Promise<T>): Promise<T> {
  const { toolCall } = args;
  const attributes: Attributes = {
    "restage.pipeline": args.pipeline,
    "restage.pipeline.version": args.version,
    "restage.run": info.workflowExecution?.workflowId,
    "restage.step": args.step,
    ...tagAttributes(args.tags),
    ...(toolCall && {
      "gen_ai.operation.name": "execute_tool",
      "gen_ai.tool.name": toolCall.name,
      "gen_ai.tool.call.id": toolCall.id,
    }),
  };
  const name = toolCall ? `execute_tool ${toolCall.name}` : `stage ${stageOfStep(args.step)}`;
  const active = tracing.active();
  const parent = args.trace && !trace.getSpan(active) ? propagation.extract(ROOT_CONTEXT, args.trace) : active;
  return tracer.startActiveSpan(name, { attributes }, parent, (span) =>
    work()
      .catch((error: unknown) => {
        failed(span, error);
        throw error;
      })
      .finally(() => span.end()),
  );
}

/** Runs a model call in a span that follows OpenTelemetry's GenAI conventions. */
export function traceModelCall(
  { model, request, start }: ModelCall,
  work: () => Promise<LlmResponse<unknown>>,
): Promise<LlmResponse<unknown>> {
  const name = request.model ?? modelName(model);
  const attributes: Attributes = {
    "gen_ai.operation.name": "chat",
    "gen_ai.provider.name": model.provider,
    "gen_ai.request.model": name,
    "gen_ai.request.max_tokens": request.maxOutputTokens,
    "gen_ai.output.type": request.outputSchema ? "json" : "text",
    "restage.resumed": "responseId" in start,
    ...tagAttributes(request.tags),
  };
  const outcome = (id: string | undefined, usage: TokenUsage | undefined): Attributes => ({
    "gen_ai.response.id": id,
    "gen_ai.usage.input_tokens": usage?.input,
    "gen_ai.usage.output_tokens": usage?.output,
    "gen_ai.usage.cache_read.input_tokens": usage?.cacheRead,
    "gen_ai.usage.cache_creation.input_tokens": usage?.cacheWrite,
  });
  return tracer.startActiveSpan(`chat ${name}`, { kind: SpanKind.CLIENT, attributes }, async (span) => {
    try {
      const response = await work();
      span.setAttributes(outcome(response.rawResponseId, response.tokenUsage));
      return response;
    } catch (error) {
      if (ModelError.is(error)) span.setAttributes(outcome(error.responseId, error.tokenUsage));
      failed(span, error);
      throw error;
    } finally {
      span.end();
    }
  });
}

/** Counts a fact in Temporal's metrics, which its Runtime exports, and logs the ones that an operator looks for. */
export function countFact({ metricMeter, log }: Context, { pipeline, step }: StepArgs, fact: Fact): void {
  const place = { pipeline, stage: stageOfStep(step) };
  const count = (name: string, value: number, tags: Record<string, string> = {}): void =>
    metricMeter.createCounter(`restage_${name}`).add(value, { ...place, ...tags });

  if (fact.type === "resumed") {
    count("resumes", 1);
    log.info("Resumed a response", place);
  } else if (fact.type === "failed" && fact.next !== "stop") count("retries", 1, { reason: fact.code });
  // A large batch would fill the log with these.
  else if (fact.type === "warning" && fact.code === RATE_LIMIT_WARNING) count("rate_limit_waits", 1);
  else if (fact.type === "warning") {
    if (fact.code === "failed_open") count("failed_open", 1);
    log.warn("A stage warned", { ...place, code: fact.code });
  }
  if ("usage" in fact && fact.usage) {
    count("tokens", fact.usage.input, { direction: "input" });
    count("tokens", fact.usage.output, { direction: "output" });
  }
}
