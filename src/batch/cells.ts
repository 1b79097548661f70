import { z } from "zod";
import { valuesOf } from "../models/strict-schema/source.js";
import { messageOf } from "../protocol/text.js";
import type { Problem } from "./batch-error.js";
import type { InputField } from "./input-fields.js";

export type Parsed = { value: unknown } | Problem;

/** How the file writes what locales disagree on. Each list holds the readings that are still possible. */
export interface Notation {
  decimals: readonly ("." | ",")[];
  dateOrders: readonly ("dmy" | "mdy")[];
  /** Where `1.234` is taken at face value, although `1,5` is understood too. */
  prefersPoint: boolean;
}

const BOOLEANS = new Map([
  ...["true", "yes", "y", "1"].map((word) => [word, true] as const),
  ...["false", "no", "n", "0"].map((word) => [word, false] as const),
]);

const MONTHS = "january february march april may june july august september october november december".split(" ");

const NUMBER = {
  ".": /^[+-]?(?:\d*|[1-9]\d{0,2}(?:[,\s'’]\d{3})+)(?:\.\d+)?(?:e[+-]?\d+)?$/i,
  ",": /^[+-]?(?:\d*|[1-9]\d{0,2}(?:[.\s'’]\d{3})+)(?:,\d+)?(?:e[+-]?\d+)?$/i,
};

/** A cell as the type that its field asks for; `undefined` leaves the field out. Limits are the pipeline's to check. */
export function parseCell(cell: string, field: InputField, notation: Notation): Parsed {
  const text = cell.trim().normalize("NFKC");
  const open = field.options.filter((option) => !valuesOf(option));
  const takes = (type: string | undefined) => open.some((option) => option.type === type);
  const members = field.options.flatMap((option) => valuesOf(option) ?? []);
  if (text === "") {
    if (!field.required) return { value: undefined };
    if (takes("null") || members.includes(null)) return { value: null };
    if (takes("string") || takes(undefined)) return { value: cell };
    return members.includes("") ? { value: "" } : { problem: "is empty" };
  }
  const alike = new Set(
    members.filter((member) => String(member).normalize("NFKC").toLowerCase() === text.toLowerCase()),
  );
  if (members.includes(cell.trim())) return { value: cell.trim() };
  if (alike.size === 1) return { value: [...alike][0] };

  const strings = open.filter((option) => option.type === "string" || option.type === undefined);
  if (strings.some((option) => !option.format)) return { value: cell };
  if (strings.some((option) => option.format !== "date")) return { value: cell.trim() };
  const readings = [
    ...(strings.length > 0 ? [parseDate(text, notation)] : []),
    ...(takes("number") || takes("integer") ? [parseNumber(cell, notation, !takes("number"))] : []),
    ...(takes("boolean") ? [parseBoolean(text)] : []),
    ...(takes("array") || takes("object") ? [parseJson(cell.trim())] : []),
  ];
  const choices = members.slice(0, 10).map((member) => JSON.stringify(member));
  return (
    readings.find((reading) => "value" in reading) ??
    readings[0] ?? { problem: `is not ${choices.join(" or ") || "empty"}` }
  );
}

function parseBoolean(text: string): Parsed {
  const value = BOOLEANS.get(text.toLowerCase());
  return value === undefined ? { problem: "is not true or false" } : { value };
}

function parseNumber(written: string, notation: Notation, whole: boolean): Parsed {
  // Accountants write a negative number as (5) or 5-.
  const text = written
    .trim()
    .replace(/^\((.+)\)$|^(.+)-$/, "-$1$2")
    .replace("−", "-");
  const readings = notation.decimals
    .filter((decimal) => NUMBER[decimal].test(text))
    .map((decimal) => Number(text.replace(decimal === "." ? /[,\s'’]/g : /[.\s'’]/g, "").replace(",", ".")))
    .filter(Number.isFinite);
  const [value, other = value] = readings;
  if (value === undefined) return { problem: "is not a plain number" };
  if (other !== value && !(notation.prefersPoint && text.includes("."))) {
    return { problem: `could be ${value} or ${other}.`, remedy: "name-decimal" };
  }
  if (isRounded(value)) return { problem: "is too large to be held exactly. Make the field a string" };
  return whole && !Number.isInteger(value) ? { problem: "is not a whole number" } : { value };
}

/** "31 Dec 2024" and "December 31, 2024" as "2024-12-31"; anything else as it is. */
function withMonthNumber(text: string): string {
  const [, day = "", name = "", year] =
    /^(\d\d?)[ -]([a-z]{3,})[ -](\d{4})$/i.exec(text.replace(/^([a-z]+)\.? (\d\d?),? /i, "$2 $1 ")) ?? [];
  return year ? `${year}-${MONTHS.findIndex((month) => month.startsWith(name.toLowerCase())) + 1}-${day}` : text;
}

function parseDate(written: string, notation: Notation): Parsed {
  const text = withMonthNumber(written);
  const [, a = "", separator, b = "", c = ""] =
    /^(\d{1,4})([-/.])(\d\d?)\2(\d{1,4})(?:[ T]00:00(?::00)?)?$/.exec(text) ?? [];
  // No locale puts the month first between dots.
  const orders = separator === "." && notation.dateOrders.length > 1 ? ["dmy"] : notation.dateOrders;
  const candidates = a.length === 4 ? [[a, b, c]] : orders.map((order) => (order === "dmy" ? [c, b, a] : [c, a, b]));
  const [value, other = value] = candidates
    .map((parts) => parts.map((part) => part.padStart(2, "0")).join("-"))
    .filter((date) => z.regexes.date.test(date));
  if (!value) return { problem: "is not a date such as 2025-12-31" };
  if (other !== value) return { problem: `could be ${value} or ${other}.`, remedy: "name-date-order" };
  return { value };
}

export function parseJson(text: string): Parsed {
  let rounded: string | undefined;
  try {
    const value: unknown = JSON.parse(text, (key, part) => {
      if (typeof part === "number" && isRounded(part)) rounded = key;
      return part;
    });
    if (rounded === undefined) return { value };
    return { problem: `has a number at "${rounded}" that is too large to be held exactly. Write it as a string` };
  } catch (error) {
    return { problem: `is not JSON (${messageOf(error)})` };
  }
}

/** Beyond this an id silently becomes its neighbour. */
function isRounded(value: number): boolean {
  return Math.abs(value) > Number.MAX_SAFE_INTEGER;
}
