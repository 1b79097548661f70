import { z } from "zod";
import { messageOf } from "../../protocol/text.js";
import { type ChatStage, chatStage } from "../chat-stage.js";
import { checkOptions, functionOption } from "../options.js";
import type { ChatRequest } from "../request.js";

export interface Rule {
  name: string;
  /** A pattern for the query, or a test of the whole request. Default: every turn. */
  match?: RegExp | ((request: ChatRequest) => boolean);
  /** A function may return undefined to pass. It must be quick and pure: for I/O, write a `chatStage`. */
  answer: string | ((request: ChatRequest) => string | undefined);
}

const ruleSchema = z.strictObject({
  name: z.string().min(1),
  match: z.union([z.instanceof(RegExp), functionOption]).optional(),
  answer: z.union([z.string(), functionOption]),
});

/** The first rule that has an answer ends the turn, with no model call. A rule that throws is passed over. */
export function rules(list: readonly Rule[]): ChatStage {
  checkOptions("rules", { rules: z.array(ruleSchema) }, { rules: list });
  return chatStage(
    "rules",
    async (request, { warn }) => {
      for (const rule of list) {
        try {
          const answer = await answerOf(rule, request);
          if (answer === undefined) continue;
          request.metadata["rules.matched"] = rule.name;
          return { answer, remember: true };
        } catch (error) {
          warn("failed_open", `Rule "${rule.name}" failed: ${messageOf(error)}`);
        }
      }
    },
    { local: true, failOpen: true },
  );
}

async function answerOf({ match, answer }: Rule, request: ChatRequest): Promise<string | undefined> {
  // `search`, unlike `test`, keeps no position between turns when the pattern is global.
  const matches = match instanceof RegExp ? request.query.search(match) >= 0 : !match || (await match(request));
  if (!matches) return undefined;
  return typeof answer === "string" ? answer : answer(request);
}
