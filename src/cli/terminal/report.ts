import type { StageView } from "../../client/run-view.js";
import { oneLine, plainJson, plainText } from "./plain-text.js";
import { type Colors, counted, source, stageHeading, tokens, waitInWords } from "./wording.js";

/** All that is known of a stage, as `restage show` prints it. */
export function stageReport(runId: string, stage: StageView, now: number, colors: Colors): string {
  const lines = [
    ...stage.tools.flatMap((call) => [
      oneLine(`tool ${call.tool}(${call.arguments})`, 500),
      indent(
        call.result === undefined ? "no result yet" : `${call.isError ? "failed: " : ""}${oneLine(call.result, 500)}`,
      ),
    ]),
    ...stage.attempts.flatMap((attempt) => {
      const facts = [
        `attempt ${attempt.attempt}`,
        attempt.responseId,
        attempt.usage && tokens(attempt.usage),
        attempt.resumes && `resumed ${counted(attempt.resumes, "time")}`,
        attempt.retryReason && `retried after ${attempt.retryReason}`,
      ];
      const answer = attempt.output ?? attempt.text;
      return [
        colors.dim(oneLine(facts.filter(Boolean).join(" · "))),
        attempt.reasoning ? indent(colors.dim(`reasoning: ${plainText(attempt.reasoning)}`)) : "",
        answer === "" ? "" : indent(typeof answer === "string" ? plainText(answer) : plainJson(answer)),
        ...(attempt.citations ?? []).map((citation) => indent(oneLine(source(citation)))),
        attempt.validationError ? indent(colors.red(`rejected: ${plainText(attempt.validationError)}`)) : "",
      ];
    }),
    ...stage.warnings.map(({ code, message }) => colors.yellow(plainText(`${code}: ${message}`))),
    ...[...stage.waiting.values()].flatMap((wait) => {
      const { what, how, command } = waitInWords(runId, wait);
      return [colors.yellow(what), `${how}: ${command}`];
    }),
    stage.error ? colors.red(plainText(`${stage.error.code}: ${stage.error.message}`)) : "",
  ];
  return [stageHeading(stage, now, colors), ...lines.filter(Boolean).map(indent)].join("\n");
}

function indent(text: string): string {
  return text.replace(/^(?=.)/gm, "  ");
}
