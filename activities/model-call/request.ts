import { type LlmRequest, UNNAMED_MODEL } from "../../src/models/model.js";
import { strictSchema } from "../../src/models/strict-schema/index.js";
import { withWellFormedText } from "../../src/models/well-formed.js";
import { withoutCredentials } from "../../src/pipeline/tools-option.js";
import { canonicalJson } from "../../src/protocol/canonical-json.js";
import type { Prompts } from "../../src/protocol/events.js";
import type { ModelFact, Opening } from "../../src/protocol/facts.js";
import type { ModelRef } from "../../src/protocol/identity.js";
import type { CallMemory, StepInput } from "../../src/protocol/steps.js";
import type { ContentPart, Message } from "../../src/protocol/transcript.js";
import { AttemptFailure } from "../execution/attempt-failure.js";
import { digestOf } from "../execution/digest.js";
import { refuseTooLarge } from "../execution/values.js";
import { type Conversation, conversationOf, recordConversation } from "./conversation.js";
import type { OfferingStage } from "./offer.js";
import { answerSettings } from "./resume-request.js";

/** A round's request as the stage renders it, before a model is chosen and any retry suffix is added. */
export class Draft {
  private constructor(
    private readonly stage: OfferingStage,
    private readonly input: StepInput,
    private readonly needsDigest: string,
    private readonly conversation: Conversation,
    private readonly previousResponseId: string | undefined,
  ) {}

  static async render(stage: OfferingStage, input: StepInput, needsDigest: string): Promise<Draft> {
    const conversation = await conversationOf(stage, input);
    const previous = stage.previousResponse === undefined ? undefined : input.reports[stage.previousResponse];
    if (stage.previousResponse && !previous?.responseId) {
      const message = `"previousResponse" has nothing to continue: model "${previous?.model}" gave no response id.`;
      throw new AttemptFailure("invalid_request", message);
    }
    return new Draft(stage, input, needsDigest, conversation, previous?.responseId);
  }

  /** A hash of what the model of this name is sent, but for the settings. Format 1 recorded the same one. */
  digest(modelName: string, transcript: Message[] = this.input.transcript ?? []): string {
    const { system, messages } = this.conversation;
    const name = modelName === UNNAMED_MODEL ? undefined : modelName;
    return digestOf([name, [system, messages, transcript, this.previousResponseId]]);
  }

  /** What the stage's first request is known by, whichever round this is. */
  opening(firstChoice: string): Opening {
    const { output, tools, hostedTools, settings } = this.stage;
    const declared = tools.map(({ name, description, input }) => [name, description, strictSchema(input).jsonSchema]);
    const all = [
      output && strictSchema(output).jsonSchema,
      declared,
      hostedTools.map(withoutCredentials),
      settings,
      tools.length > 0 && this.needsDigest,
    ];
    return { firstChoice, digest: this.digest(firstChoice, []), settings: digestOf(canonicalJson(all)) };
  }

  /** In the first round of a tool loop: records what it begins with, unless history has that already. */
  conversationFacts(opening: Opening, memory: CallMemory, payloadLimit: number): ModelFact[] {
    const { tools, offer } = this.stage;
    const isRecorded = memory.conversationDigest === opening.digest && (!offer || memory.offer);
    if (memory.round > 1 || (tools.length === 0 && !offer) || isRecorded) return [];
    const conversation = { ...recordConversation(this.stage, this.conversation, payloadLimit / 8), offer };
    return [{ type: "conversation", conversation, opening }];
  }

  /** The facts that announce this request to `model`. */
  facts({ model, firstChoice, memory, payloadLimit, inherited }: Announcement): ModelFact[] {
    const { prompts } = this;
    const promptDigest = digestOf(prompts);
    const opening = memory.round === 1 ? this.opening(firstChoice) : undefined;
    const facts: ModelFact[] = [
      ...(opening ? this.conversationFacts(opening, memory, payloadLimit) : []),
      {
        type: "requested",
        model: model.index,
        madeBy: model,
        digest: opening && model.name === firstChoice ? opening.digest : this.digest(model.name),
        opening,
        promptDigest,
        prompts: promptDigest === memory.promptDigest ? undefined : prompts,
        suffix: retrySuffix(memory.feedback) || undefined,
        checked: this.stage.check && true,
        inherited,
      },
    ];
    refuseTooLarge(facts, "the prompt", payloadLimit);
    return facts;
  }

  /** `feedback` says why the last answer was rejected. */
  request(feedback: string | undefined): LlmRequest<unknown> {
    const { stage, input, conversation } = this;
    const { transcript = [] } = input;
    const suffix = retrySuffix(feedback);
    const last = this.lastUserMessage;
    const messages = conversation.messages.map((message) =>
      last && message === last ? { ...last, content: append(last.content, suffix) } : message,
    );
    if (!last && suffix) messages.push({ role: "user", content: suffix });
    const text =
      conversation.endsInPrompt && last && transcript.length === 0
        ? { messages: messages.slice(0, -1), userMessage: textOf(last.content) + suffix }
        : { messages: [...messages, ...transcript] };
    return {
      ...stage.settings,
      ...withWellFormedText({ systemPrompt: conversation.system, cacheKey: stage.cacheKey?.(input.needs), ...text }),
      ...answerSettings(stage),
      previousResponseId: this.previousResponseId,
    };
  }

  private get lastUserMessage(): Extract<Message, { role: "user" }> | undefined {
    return this.conversation.messages.findLast((message) => message.role === "user");
  }

  /** What events show of the request. */
  private get prompts(): Prompts {
    const { system, messages } = this.conversation;
    const systemMessages = messages.filter((message) => message.role === "system").map(({ content }) => content);
    return {
      system: [system ?? [], systemMessages].flat().join("\n\n"),
      user: textOf(this.lastUserMessage?.content ?? ""),
    };
  }
}

export interface Announcement {
  model: ModelRef;
  firstChoice: string;
  memory: CallMemory;
  payloadLimit: number;
  inherited?: boolean;
}

/** Holds the latest errors only, so that it never piles up. */
function retrySuffix(feedback: string | undefined): string {
  if (feedback === undefined) return "";
  return `\n\nYour last answer failed validation: ${feedback}\nAnswer again in full, with that corrected.`;
}

function textOf(content: string | ContentPart[]): string {
  if (typeof content === "string") return content;
  return content.map((part) => (part.type === "text" ? part.text : `[${part.type}]`)).join("\n");
}

function append(content: string | ContentPart[], suffix: string): string | ContentPart[] {
  if (typeof content === "string") return content + suffix;
  return suffix ? [...content, { type: "text", text: suffix }] : content;
}
