// The demo's pipeline, written as any user's would be: from an incident's log to its postmortem.
import { z } from "zod";
import { input, llmStage, openai, pipeline, stage } from "../../index.js";

// A small model and a cap on output keep `restage demo --live` to a few cents at most.
export const model = openai("gpt-5.4-mini");
const maxOutputTokens = 4000;

const incident = input(z.object({ service: z.string(), log: z.array(z.string()) }));

const alerts = stage("alerts", {
  needs: { incident },
  run: ({ incident }) => incident.log.filter((line) => /ALERT|ERROR/.test(line)),
});

const severity = llmStage("severity", {
  needs: { alerts },
  model,
  maxOutputTokens,
  system: "You grade production incidents.",
  prompt: ({ alerts }) => alerts.join("\n"),
  output: z.object({ level: z.enum(["minor", "major", "critical"]), customersAffected: z.boolean() }),
});

const cause = llmStage("cause", {
  needs: { incident },
  model,
  maxOutputTokens,
  system: "You find the root cause of an incident in its log. Be brief.",
  prompt: ({ incident }) => incident.log.join("\n"),
  output: z.object({ cause: z.string() }),
});

const postmortem = llmStage("postmortem", {
  needs: { incident, severity, cause },
  model,
  maxOutputTokens,
  system: "You write blameless postmortems of about 900 words, in plain text.",
  prompt: ({ incident, severity, cause }) =>
    `A ${severity.level} incident in ${incident.service}. Cause: ${cause.cause}\n\n${incident.log.join("\n")}`,
});

export const incidentReport = pipeline("incident-report", {
  version: "1",
  input: incident,
  output: { severity, postmortem },
});

const REFERENCE = "INC-4127";

// The model learns the reference only from the rejection of its first answer, so `--live` always sees a retry.
const ticket = llmStage("ticket", {
  needs: { incident },
  model,
  maxOutputTokens: 1000,
  maxAttempts: 3,
  system: "You open a ticket for an incident. Be brief, and make up what the log does not say.",
  prompt: ({ incident }) => incident.log.join("\n"),
  output: z.object({
    reference: z.string().refine((given) => given === REFERENCE, `it must be ${REFERENCE}`),
    due: z.iso.date(),
    owner: z.string().optional(),
    labels: z.record(z.string(), z.string()),
  }),
});

export const openTicket = pipeline("open-ticket", { version: "1", input: incident, output: ticket });
