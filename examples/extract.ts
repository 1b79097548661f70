// Reads an invoice into checked, typed fields.
//   npx restage dev examples/extract.ts
//   npx restage run extract --input '{"text":"Invoice 17 from Acme: 2 hinges at 4.50, total 9.00 EUR."}'
import { input, llmStage, openai, pipeline, stage } from "restage";
import { z } from "zod";

const document = input(z.object({ text: z.string().min(1) }));

const invoice = llmStage("invoice", {
  needs: { document },
  model: openai("gpt-5.4-mini"),
  system: "You read invoices. Report only what the text says.",
  prompt: ({ document }) => document.text,
  output: z.object({
    supplier: z.string(),
    number: z.string().optional(),
    currency: z.enum(["EUR", "GBP", "USD"]),
    lines: z.array(z.object({ item: z.string(), quantity: z.number().positive(), unitPrice: z.number().min(0) })),
  }),
  // What `check` returns goes back to the model with the next attempt.
  check: ({ lines }) => (lines.length === 0 ? "an invoice has at least one line" : undefined),
});

// Arithmetic is for code, and a quick, pure stage can be local.
const total = stage("total", {
  needs: { invoice },
  local: true,
  run: ({ invoice }) =>
    Math.round(invoice.lines.reduce((sum, line) => sum + line.quantity * line.unitPrice * 100, 0)) / 100,
});

export const extract = pipeline("extract", { version: "1", input: document, output: { invoice, total } });
