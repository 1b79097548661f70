import { z } from "zod";
import { valuesOf } from "../models/strict-schema/source.js";
import { messageOf } from "../protocol/text.js";
import type { Problem, Remedy } from "./batch-error.js";
import type { InputField } from "./input-fields.js";

export type Parsed = { value: unknown } | Problem;

/** How a column writes what locales disagree on. Each list holds the readings that are still possible. */
export interface Notation {
  decimals: readonly ("." | ",")[];
  dateOrders: readonly ("dmy" | "mdy")[];
  /** Where `1.234` is taken at face value, although `1,5` is understood too. */
  prefersPoint: boolean;
  /** How the column contradicts itself. Then no reading is preferred. */
  decimalConflict?: string;
  dateConflict?: string;
}

const ANY_NOTATION: Notation = { decimals: [".", ","], dateOrders: ["dmy", "mdy"], prefersPoint: false };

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

/** The decimal mark or date order that a cell can only be read with, as `1,5` and `31/12/2025` can. */
export function notationShown(cell: string, field: InputField): "." | "," | "dmy" | "mdy" | undefined {
  const decimals = ANY_NOTATION.decimals.filter((decimal) => NUMBER[decimal].test(signed(cell)));
  const text = cell.trim().normalize("NFKC");
  const orders = ANY_NOTATION.dateOrders.filter((order) => datesIn(text, [order]).length > 0);
  const shown = orders.length === 1 ? orders[0] : decimals.length === 1 ? decimals[0] : undefined;
  if (!shown) return undefined;
  // A cell that its field refuses is no evidence: `1,5` among whole numbers may be a slip of the finger.
  const notation = shown === "." || shown === "," ? { decimals } : { dateOrders: orders };
  return "value" in parseCell(cell, field, { ...ANY_NOTATION, ...notation }) ? shown : undefined;
}

function parseBoolean(text: string): Parsed {
  const value = BOOLEANS.get(text.toLowerCase());
  return value === undefined ? { problem: "is not true or false" } : { value };
}

/** Accountants write a negative number as (5) or 5-. */
function signed(written: string): string {
  return written
    .trim()
    .replace(/^\((.+)\)$|^(.+)-$/, "-$1$2")
    .replace("−", "-");
}

function twoReadings(value: unknown, other: unknown, remedy: Remedy, conflict?: string): Problem {
  return { problem: `could be ${value} or ${other}${conflict ? `: the column ${conflict}` : ""}.`, remedy };
}

function parseNumber(written: string, notation: Notation, whole: boolean): Parsed {
  const text = signed(written);
  const readings = notation.decimals
    .filter((decimal) => NUMBER[decimal].test(text))
    .map((decimal) => Number(text.replace(decimal === "." ? /[,\s'’]/g : /[.\s'’]/g, "").replace(",", ".")))
    .filter(Number.isFinite);
  const [value, other = value] = readings;
  if (value === undefined) return { problem: "is not a plain number" };
  const isPreferred = notation.prefersPoint && !notation.decimalConflict && text.includes(".");
  if (other !== value && !isPreferred) return twoReadings(value, other, "name-decimal", notation.decimalConflict);
  if (isRounded(value)) return { problem: "is too large to be held exactly. Make the field a string" };
  return whole && !Number.isInteger(value) ? { problem: "is not a whole number" } : { value };
}

/** "31 Dec 2024" and "December 31, 2024" as "2024-12-31"; anything else as it is. */
function withMonthNumber(text: string): string {
  const [, day = "", name = "", year] =
    /^(\d\d?)[ -]([a-z]{3,})[ -](\d{4})$/i.exec(text.replace(/^([a-z]+)\.? (\d\d?),? /i, "$2 $1 ")) ?? [];
  return year ? `${year}-${MONTHS.findIndex((month) => month.startsWith(name.toLowerCase())) + 1}-${day}` : text;
}

/** The dates that a text can be, in these orders. One that begins with its year is the same in each. */
function datesIn(written: string, orders: Notation["dateOrders"]): string[] {
  const [, a = "", , b = "", c = ""] =
    /^(\d{1,4})([-/.])(\d\d?)\2(\d{1,4})(?:[ T]00:00(?::00)?)?$/.exec(withMonthNumber(written)) ?? [];
  return orders
    .map((order) => (a.length === 4 ? [a, b, c] : order === "dmy" ? [c, b, a] : [c, a, b]))
    .map((parts) => parts.map((part) => part.padStart(2, "0")).join("-"))
    .filter((date) => z.regexes.date.test(date));
}

function parseDate(text: string, { dateOrders, dateConflict }: Notation): Parsed {
  // No locale puts the month first between dots, so only an option or the column's other cells can say that it is.
  const isDayFirst = /^\d+\./.test(text) && dateOrders.length > 1 && !dateConflict;
  const [value, other = value] = datesIn(text, isDayFirst ? ["dmy"] : dateOrders);
  if (!value) return { problem: "is not a date such as 2025-12-31" };
  return other === value ? { value } : twoReadings(value, other, "name-date-order", dateConflict);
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
