// Sorts a support ticket and drafts the reply.
//   npx restage dev examples/triage.ts
//   npx restage run triage --input '{"customer":"c1","text":"I was charged twice this month."}'
import { input, llmStage, openai, optional, pipeline, StageError, stage } from "restage";
import { z } from "zod";

const accounts = new Map([
  ["c1", { plan: "team", seats: 12 }],
  ["c2", { plan: "free", seats: 1 }],
]);

const ticket = input(z.object({ customer: z.string(), text: z.string() }));

// `account` and `classify` need only the ticket, so they run at the same time.
const account = stage("account", {
  needs: { ticket },
  run: ({ ticket }) => {
    const found = accounts.get(ticket.customer);
    if (!found) throw new StageError(`No account for customer "${ticket.customer}".`, { code: "unknown_customer" });
    return found;
  },
});

const classify = llmStage("classify", {
  needs: { ticket },
  model: openai("gpt-5.4-mini"),
  system: "You sort support tickets.",
  prompt: ({ ticket }) => ticket.text,
  output: z.object({ team: z.enum(["billing", "tech"]), urgent: z.boolean() }),
});

// The reply is written even when there is no account.
const reply = llmStage("reply", {
  needs: { ticket, classify, account: optional(account) },
  model: openai("gpt-5.4"),
  system: "You write short, friendly replies for a support team.",
  prompt: ({ ticket, classify, account }) =>
    `Team: ${classify.team}\nPlan: ${account?.plan ?? "unknown"}\n\nTicket:\n${ticket.text}`,
});

export const triage = pipeline("triage", { version: "1", input: ticket, output: { classify, reply } });
