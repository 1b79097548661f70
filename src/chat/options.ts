import { z } from "zod";

export const functionOption = z.custom((value) => typeof value === "function", "expected a function");

/** Refuses bad options where they are written. A stage that failed open on them would only warn, turn after turn. */
export function checkOptions(owner: string, shape: z.ZodRawShape, options: unknown): void {
  const { error } = z.strictObject(shape).safeParse(options);
  if (error) throw new TypeError(`${owner}: ${z.prettifyError(error)}`);
}
