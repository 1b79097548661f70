/** What the user can do about a problem. The caller words it, as only the caller knows what its options are called. */
export type Remedy =
  | "choose-results-file"
  | "name-results-jsonl"
  | "name-encoding"
  | "name-decimal"
  | "name-date-order"
  | "keep-or-redo"
  | "use-real-workers";

/** Why a row, or a cell of it, cannot be read. */
export interface Problem {
  problem: string;
  remedy?: Remedy;
}

/** A batch cannot work as it was asked to, and the user can change that. */
export class BatchError extends Error {
  override readonly name = "BatchError";

  constructor(
    message: string,
    readonly remedy: Remedy,
    options?: ErrorOptions,
  ) {
    super(message, options);
  }
}
