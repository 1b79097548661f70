import { hasType, keepsLimits } from "./scalar.js";
import { absenceOf, type Field, type Outline, ROOT_KEY, resolve, type Shape } from "./shape.js";

/** A value read as some shape. Among the options of a union, the reading with the least misfit wins. */
export interface Reading {
  value: unknown;
  misfit: number;
}

export const MISFIT = {
  /** Valid, but not as strict mode would have written it. */
  natural: 1,
  invalid: 1e4,
  /** A discriminator names another option, which outweighs any mistakes within the right one. */
  otherOption: 1e8,
  otherType: Infinity,
};

export interface Reader {
  outline: Outline;
  /** Without it, a recursive union would read a value once for every path of options that leads to it. */
  readings: Map<Shape, Map<unknown, Reading>>;
  /** For values that are shown, and that no schema will strip afterwards. */
  dropsUndeclared?: boolean;
}

/** Turns an answer in the wire shape, or already in the natural one, into the schema's input. */
export function decodeAnswer(outline: Outline, wire: unknown): unknown {
  const reader: Reader = { outline, readings: new Map() };
  try {
    const bare = read(reader, outline.root, wire);
    const wrapped = outline.root.kind !== "object" && isObject(wire) && Object.keys(wire).join() === ROOT_KEY;
    if (!wrapped) return bare.value;
    const inner = read(reader, outline.root, wire[ROOT_KEY]);
    return inner.misfit >= MISFIT.invalid && bare.misfit < MISFIT.invalid ? bare.value : inner.value;
  } catch (error) {
    // Nested deeper than the stack allows.
    if (error instanceof RangeError) return wire;
    throw error;
  }
}

export function read(reader: Reader, shape: Shape, value: unknown): Reading {
  const otherType = { value, misfit: MISFIT.otherType };
  switch (shape.kind) {
    case "scalar":
      if (!hasType(shape.keywords, value)) return otherType;
      return { value, misfit: keepsLimits(shape.keywords, value) ? 0 : MISFIT.invalid };
    case "ref": {
      const target = resolve(reader.outline, shape);
      const known = reader.readings.get(target) ?? new Map<unknown, Reading>();
      reader.readings.set(target, known);
      if (!isObject(value) && !Array.isArray(value)) return read(reader, target, value);
      const reading = known.get(value) ?? read(reader, target, value);
      known.set(value, reading);
      return reading;
    }
    case "union":
      return shape.options.reduce<Reading>((best, option) => {
        const reading = best.misfit === 0 ? best : read(reader, option, value);
        return reading.misfit < best.misfit ? reading : best;
      }, otherType);
    case "array": {
      if (!Array.isArray(value)) return otherType;
      const fits = value.length >= (shape.minItems ?? 0) && value.length <= (shape.maxItems ?? Infinity);
      return list(
        value.map((item) => read(reader, shape.item, item)),
        fits ? 0 : MISFIT.invalid,
      );
    }
    case "tuple":
      return readTuple(reader, shape, value) ?? otherType;
    case "object":
      return isObject(value) ? readObject(reader, shape, value) : otherType;
  }
}

function readObject(reader: Reader, shape: Shape & { kind: "object" }, wire: Record<string, unknown>): Reading {
  const others = new Map(Object.entries(wire));
  const properties = new Map<string, unknown>();
  let misfit = 0;
  for (const field of shape.fields) {
    const reading = readField(reader, field, others.get(field.name));
    others.delete(field.name);
    if (reading.value !== undefined) properties.set(field.name, reading.value);
    misfit += reading.misfit;
  }
  const listed = others.get(reader.outline.entriesKey);
  const pairs =
    shape.entries && others.size === 1 && Array.isArray(listed) && listed.every(isPair) ? listed : undefined;
  if (!pairs) misfit += (others.size + (shape.entries ? 1 : 0)) * MISFIT.natural;
  for (const [key, value] of pairs?.map((pair) => [pair.key, pair.value] as const) ?? others) {
    // An entry never replaces a declared field.
    if (shape.fields.some((field) => field.name === key) || (reader.dropsUndeclared && !shape.entries)) continue;
    const reading = shape.entries ? read(reader, shape.entries.value, value) : { value, misfit: 0 };
    properties.set(key, reading.value);
    misfit += within(reading) + (shape.entries ? within(read(reader, shape.entries.key, key)) : 0);
  }
  // Unlike assignment, this makes `__proto__` an ordinary key.
  return { value: Object.fromEntries(properties), misfit };
}

function readTuple(reader: Reader, shape: Shape & { kind: "tuple" }, wire: unknown): Reading | undefined {
  const { fields, rest } = shape;
  let items: unknown[];
  let misfit = 0;
  if (Array.isArray(wire)) {
    items = wire;
    misfit = MISFIT.natural;
  } else if (isObject(wire) && "0" in wire) {
    const listed = wire[reader.outline.entriesKey];
    items = [...fields.map((field) => wire[field.name]), ...(Array.isArray(listed) ? listed : [])];
    if (Object.keys(wire).length !== fields.length + (rest ? 1 : 0)) misfit = MISFIT.natural;
  } else return undefined;
  const readings = [
    ...fields.map((field, index) => readField(reader, field, items[index])),
    ...items
      .slice(fields.length)
      .map((value) => (rest ? read(reader, rest, value) : { value, misfit: MISFIT.invalid })),
  ];
  return list(readings.slice(0, readings.findLastIndex((reading) => reading.value !== undefined) + 1), misfit);
}

/** An absent field reads as `undefined`. */
export function readField(reader: Reader, { shape, optional }: Field, value: unknown): Reading {
  if (value === undefined) return { value, misfit: optional ? MISFIT.natural : MISFIT.invalid };
  if (optional && value === absenceOf(reader.outline, shape)) return { value: undefined, misfit: 0 };
  const reading = read(reader, shape, value);
  const discriminates = shape.kind === "scalar" && shape.keywords.enum?.length === 1;
  return { value: reading.value, misfit: discriminates && reading.misfit > 0 ? MISFIT.otherOption : within(reading) };
}

function list(items: Reading[], misfit: number): Reading {
  return { value: items.map((item) => item.value), misfit: items.reduce((sum, item) => sum + within(item), misfit) };
}

/** What a part adds to its container's misfit: a wrong part does not make the container another type or option. */
export function within(part: Reading): number {
  return Math.min(part.misfit, MISFIT.invalid);
}

export function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

function isPair(value: unknown): value is { key: string; value: unknown } {
  return isObject(value) && typeof value.key === "string" && "value" in value;
}
