// What `restage demo --live` asks of the provider after the crash. Every request has a cap on its output.
import { setTimeout as sleep } from "node:timers/promises";
import OpenAI from "openai";
import { z } from "zod";
import type { RestageClient } from "../../client/index.js";
import { applyEvent, type RunView } from "../../client/run-view.js";
import type { LlmRequest } from "../../models/model.js";
import { ModelError } from "../../models/model-error.js";
import { isPending, shownOf } from "../../models/openai/read-response.js";
import { type Finding, failed, judged, unchecked } from "./findings.js";
import { model, openTicket } from "./pipeline.js";
import { INCIDENT } from "./story.js";

const TIME_LIMIT_MS = 180_000;
const CANCEL_WAIT_MS = 20_000;
const maxOutputTokens = 2000;

const TOOL_ROUND = "A reasoning model calls a strict tool, takes its turn back without ids, and uses the result.";
const ENCRYPTED = "Reasoning comes encrypted without being asked for.";
const SUMMARY = "The streamed summary of reasoning is the one that is stored.";
const USAGE = "Reasoning counts as output.";
const STRICT = "A schema with an optional field, a record and a date is accepted and kept to.";
const RETRY = "A model that is told why its answer was rejected corrects it.";
const CANCEL = "Cancelling stops a response in mid-answer.";
const CANCEL_AGAIN = "Cancelling a response that has ended does no harm.";

export async function liveChecks(client: RestageClient): Promise<Finding[]> {
  const signal = AbortSignal.timeout(TIME_LIMIT_MS);
  const findings = await Promise.all([
    toolRound(signal).catch((error) => failed(TOOL_ROUND, error)),
    schemaRetry(client, signal).catch((error) => failed(RETRY, error)),
    cancel(signal).catch((error) => failed(CANCEL, error)),
  ]);
  return findings.flat();
}

async function toolRound(signal: AbortSignal): Promise<Finding[]> {
  const engineer = "Okonkwo";
  const onCall = {
    type: "function",
    name: "on_call",
    description: "Says who was on call at a time.",
    input: z.object({ time: z.string().describe("As HH:MM") }),
    run: () => engineer,
  } as const;
  const request: LlmRequest = {
    userMessage: `Work out the minute half way between the first error and the recovery. Who was on call then?\n\n${INCIDENT.log.join("\n")}`,
    tools: [onCall],
    reasoningEffort: "medium",
    maxRounds: 3,
    maxOutputTokens,
    signal,
  };
  const ids: string[] = [];
  const ask = (providerOptions?: Record<string, unknown>) =>
    model.respond({ ...request, providerOptions, onResumable: (id) => ids.push(id) }).catch(async (error: unknown) => {
      // Whoever is told a response's id owns it, so one that may still be running is cancelled here.
      await Promise.allSettled(ids.map((id) => model.background?.cancel(id)));
      throw error;
    });
  let mayAskForSummary = true;
  const response = await ask({ reasoning: { summary: "auto" } }).catch((error: unknown) => {
    if (ids.length > 0 || !ModelError.is(error) || !/verif.*summar/i.test(error.message)) throw error;
    mayAskForSummary = false;
    return ask();
  });

  const stored = await Promise.all(ids.map((id) => new OpenAI().responses.retrieve(id, {}, { signal })));
  const summary = stored.flatMap((each) => shownOf(each).reasoning || []).join("\n\n");
  const turn = response.messages?.find((message) => message.role === "assistant");
  const reasoned = turn && stored[0]?.output.some(({ type }) => type === "reasoning");
  const addsUp = stored.every(({ usage }) => usage && usage.total_tokens === usage.input_tokens + usage.output_tokens);
  return [
    judged(TOOL_ROUND, response.output.includes(engineer), turn ? "the answer lacks the result" : "no tool was called"),
    reasoned
      ? judged(ENCRYPTED, JSON.stringify(turn.providerState ?? "").includes("encrypted_content"), "none came")
      : unchecked(ENCRYPTED, "the model did not reason before a call"),
    summary || response.reasoning
      ? judged(SUMMARY, summary === response.reasoning, "they differ")
      : unchecked(SUMMARY, mayAskForSummary ? "the model gave none" : "only verified organisations get summaries"),
    addsUp && !response.tokenUsage?.reasoning
      ? unchecked(USAGE, "no reasoning was counted")
      : judged(USAGE, addsUp, "the total is missing, or is not input plus output"),
  ];
}

async function schemaRetry(client: RestageClient, signal: AbortSignal): Promise<Finding[]> {
  const run = await client.start(openTicket, INCIDENT, { id: "demo-retry" });
  const view: RunView = new Map();
  for await (const event of run.events({ signal })) applyEvent(view, event);
  const { attempts = [], error } = view.get("ticket") ?? {};
  if (error && error.code !== "schema_validation") return [failed(STRICT, error)];
  const rejection = attempts.find(({ validationError }) => validationError)?.validationError;
  return [
    judged(STRICT, rejection === undefined || /^reference: [^;]*$/.test(rejection), rejection ?? ""),
    rejection ? judged(RETRY, !error, error?.message ?? "") : unchecked(RETRY, "its first answer was accepted"),
  ];
}

async function cancel(signal: AbortSignal): Promise<Finding[]> {
  const begun = new AbortController();
  let id = "";
  const call = model.respond({
    userMessage: "Write a runbook of 1,200 words for a database whose connections are all in use.",
    maxOutputTokens,
    signal: AbortSignal.any([signal, begun.signal]),
    onResponseCreated: (created) => (id = created),
    onTextDelta: () => begun.abort(),
  });
  await call.catch((error: unknown) => {
    if (!begun.signal.aborted) throw error;
  });

  const read = () => new OpenAI().responses.retrieve(id, {}, { signal });
  const deadline = Date.now() + CANCEL_WAIT_MS;
  let response = await read();
  while (isPending(response) && Date.now() < deadline) {
    await sleep(250);
    response = await read();
  }
  const again = await model.background?.cancel(id).then(
    (reply) => judged(CANCEL_AGAIN, reply !== "missing", "the provider could not find it"),
    (error: unknown) => failed(CANCEL_AGAIN, error),
  );
  return [
    judged(CANCEL, response.status === "cancelled", `its status is ${response.status}`),
    again ?? { assumption: CANCEL_AGAIN, outcome: "confirmed" },
  ];
}
