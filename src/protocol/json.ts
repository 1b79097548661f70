import { MAX_JSON_DEPTH } from "./limits.js";

// biome-ignore lint/suspicious/noConfusingVoidType: a stage may return nothing
type Scalar = string | number | boolean | null | undefined | void;

/** `T` with `never` wherever JSON would change it. Unlike `T extends Json`, it lets interfaces through. */
type JsonPart<T> = unknown extends T
  ? T
  : T extends Scalar
    ? T
    : T extends bigint | symbol | ((...args: never[]) => unknown)
      ? never
      : T extends readonly (infer Item)[]
        ? readonly JsonPart<Item>[]
        : { [Key in keyof T]: JsonPart<T[Key]> };

/** Intersect a parameter with this to refuse, at compile time, a `T` that is not JSON. */
export type MustBeJson<T> = [T] extends [JsonPart<T>]
  ? unknown
  : { error: "A value that crosses a stage must be JSON: no Date, Map, Set, BigInt or function." };

/** What later stages see of a returned `T`: nothing becomes `null`. */
// biome-ignore lint/suspicious/noConfusingVoidType: as above
export type Returned<T> = unknown extends T ? T : T extends undefined | void ? null : T;

/** Names the first part of `value` that JSON would drop or change, such as `items[2].when is a Date`. */
export function findNonJson(value: unknown, name: string): string | undefined {
  const ancestors = new Set<object>();
  const path: (string | number)[] = [];

  function visit(part: unknown): string | undefined {
    if (part === null || typeof part === "string" || typeof part === "boolean") return undefined;
    if (typeof part === "number") return Number.isFinite(part) ? undefined : `is ${part}`;
    if (part === undefined) return typeof path.at(-1) === "number" ? "is undefined" : undefined;
    if (typeof part !== "object") return `is a ${typeof part === "bigint" ? "BigInt" : typeof part}`;
    if (ancestors.has(part)) return "is a cycle";
    if (path.length >= MAX_JSON_DEPTH) return `is nested more than ${MAX_JSON_DEPTH} deep`;
    const prototype = Object.getPrototypeOf(part);
    // Plain objects of any realm end their chain after one step.
    const plain = Array.isArray(part) || prototype === null || Object.getPrototypeOf(prototype) === null;
    if (!plain) return `is a ${part.constructor?.name || "class instance"}`;

    ancestors.add(part);
    for (const [key, child] of Array.isArray(part) ? part.entries() : Object.entries(part)) {
      path.push(key);
      const problem = visit(child);
      if (problem) return problem;
      path.pop();
    }
    ancestors.delete(part);
    return undefined;
  }

  const problem = visit(value);
  if (!problem) return undefined;
  const steps = path.slice(0, 20).map((key) => (typeof key === "number" ? `[${key}]` : `.${key}`));
  return `${name}${steps.join("")} ${problem}`;
}

/** The size of a value as a Temporal payload. */
export function jsonBytes(value: unknown): number {
  const text = JSON.stringify(value) ?? "";
  let bytes = text.length;
  for (const [run] of text.matchAll(/[\u0080-\uffff]+/g)) {
    for (let index = 0; index < run.length; index++) {
      const unit = run.charCodeAt(index);
      bytes += unit < 0x800 || (unit >= 0xd800 && unit <= 0xdfff) ? 1 : 2;
    }
  }
  return bytes;
}

export interface Page<T> {
  /** The position of the first item in the whole list. */
  offset: number;
  items: T[];
}

/** Cuts a list into consecutive pages within both bounds. An item over `maxBytes` gets a page of its own. */
export function paginate<T>(items: readonly T[], maxBytes: number, maxItems = Number.POSITIVE_INFINITY): Page<T>[] {
  const pages: Page<T>[] = [];
  let bytes = 0;
  for (const [offset, item] of items.entries()) {
    const size = jsonBytes(item) + 1;
    const page = pages.at(-1);
    if (page && bytes + size <= maxBytes && page.items.length < maxItems) {
      page.items.push(item);
      bytes += size;
    } else {
      pages.push({ offset, items: [item] });
      bytes = size;
    }
  }
  return pages;
}
