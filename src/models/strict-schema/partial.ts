// Decodes an answer that is still being written. Its finished parts are read as the whole answer's will be, so only
// the containers that are still open, and the string at their end, need rules of their own.
import type { z } from "zod";
import { isObject, MISFIT, type Reader, type Reading, read, readField, within } from "./decode.js";
import { outlineOf } from "./outline.js";
import { type Field, type JsonSchema, ROOT_KEY, resolve, type Shape } from "./shape.js";

/** A string, array or object whose end has not been written. All its parts but `last` are finished. */
export interface Unfinished {
  value: unknown;
  last?: { key: string; part: Unfinished };
}

type Slot = Pick<Field, "shape"> & Partial<Field>;

/** A reading whose value is undefined has nothing to show yet. */
const NOTHING: Reading = { value: undefined, misfit: 0 };
const OTHER_TYPE: Reading = { value: undefined, misfit: MISFIT.otherType };

/** Gives as much of the schema's input as is certain. Use one for each answer: it remembers the finished parts. */
export class PartialDecoder {
  private readonly reader: Reader;
  private readonly readings = new WeakMap<object, Map<Shape, Reading>>();

  constructor(schema: z.ZodType) {
    this.reader = { outline: outlineOf(schema), readings: new Map(), dropsUndeclared: true };
  }

  /** A finished answer, without the keys that the schema does not declare. */
  whole(answer: unknown): unknown {
    return read(this.reader, this.reader.outline.root, answer).value;
  }

  decode(wire: Unfinished): unknown {
    const { root } = this.reader.outline;
    const isWrapped = root.kind !== "object" && isObject(wire.value) && keysOf(wire).every((key) => key === ROOT_KEY);
    return (isWrapped ? this.part(wire, ROOT_KEY, { shape: root }) : this.unfinished(root, wire)).value;
  }

  private part({ value: parent, last }: Unfinished, key: string, { shape, optional = false }: Slot): Reading {
    if (last?.key === key) {
      const reading = this.once(last.part, shape, () => this.unfinished(shape, last.part));
      return { value: reading.value, misfit: within(reading) };
    }
    const value: unknown = Object.getOwnPropertyDescriptor(parent, key)?.value;
    if (value === undefined) return NOTHING;
    return this.once(value, shape, () => {
      const reading = readField(this.reader, { name: key, shape, optional }, value);
      if (reading.misfit < MISFIT.invalid) return reading;
      // What the schema does not take is no value of the type. A container keeps the parts that it does take.
      return { ...reading, value: typeof value === "object" ? this.unfinished(shape, { value }).value : undefined };
    });
  }

  private once(part: unknown, shape: Shape, readPart: () => Reading): Reading {
    if (typeof part !== "object" || part === null) return readPart();
    const known = this.readings.get(part) ?? new Map<Shape, Reading>();
    const reading = known.get(shape) ?? readPart();
    this.readings.set(part, known.set(shape, reading));
    return reading;
  }

  private unfinished(shape: Shape, wire: Unfinished): Reading {
    switch (shape.kind) {
      case "scalar":
        return typeof wire.value === "string" ? readStart(shape.keywords, wire.value) : OTHER_TYPE;
      case "ref":
        return this.unfinished(resolve(this.reader.outline, shape), wire);
      case "union": {
        // Until the answer tells its options apart, it shows only what they agree on.
        const readings = shape.options.map((option) => this.unfinished(option, wire));
        const misfit = Math.min(...readings.map((reading) => reading.misfit));
        const values = readings.filter((reading) => reading.misfit === misfit).map(({ value }) => value);
        return { value: values.reduce(commonPart, values[0]), misfit };
      }
      case "array":
        return Array.isArray(wire.value) ? list(this.items(wire, () => ({ shape: shape.item }))) : OTHER_TYPE;
      case "tuple":
        return this.tuple(shape, wire);
      case "object":
        return isObject(wire.value) ? this.object(shape, wire) : OTHER_TYPE;
    }
  }

  private items(wire: Unfinished, slotAt: (index: number) => Slot | undefined): Reading[] {
    return keysOf(wire).map((key, index) => {
      const slot = slotAt(index);
      return slot ? this.part(wire, key, slot) : { value: undefined, misfit: MISFIT.invalid };
    });
  }

  private tuple({ fields, rest }: Shape & { kind: "tuple" }, wire: Unfinished): Reading {
    const restSlot = rest && { shape: rest };
    if (Array.isArray(wire.value)) {
      return list(
        this.items(wire, (index) => fields[index] ?? restSlot),
        MISFIT.natural,
      );
    }
    if (!isObject(wire.value)) return OTHER_TYPE;
    const listed = rest && this.listedIn(wire);
    const items = fields.map((field) => this.part(wire, field.name, field));
    const strays = this.undeclared(wire, fields).length - (listed ? 1 : 0);
    return list([...items, ...(listed ? this.items(listed, () => restSlot) : [])], strays * MISFIT.natural);
  }

  private object({ fields, entries }: Shape & { kind: "object" }, wire: Unfinished): Reading {
    const undeclared = this.undeclared(wire, fields);
    const listed = entries && undeclared.length === 1 ? this.listedIn(wire) : undefined;
    const others = listed ? [] : undeclared;
    const parts = fields.map((field): [string, Reading] => [field.name, this.part(wire, field.name, field)]);
    let misfit = others.length * MISFIT.natural;
    if (entries) {
      const slot = { shape: entries.value };
      const pairs = listed
        ? keysOf(listed).flatMap((index) => this.pair(childOf(listed, index), slot))
        : others.map((key): [string, Reading] => [key, this.part(wire, key, slot)]);
      for (const [key, reading] of pairs) {
        const keyMisfit = within(read(this.reader, entries.key, key));
        misfit += keyMisfit;
        if (keyMisfit === 0 && !fields.some(({ name }) => name === key)) parts.push([key, reading]);
      }
    }
    const shown = parts.flatMap(([key, { value }]) => (value === undefined ? [] : [[key, value]]));
    return { value: Object.fromEntries(shown), misfit: parts.reduce((sum, [, part]) => sum + part.misfit, misfit) };
  }

  /** An entry of a record, once its key is whole. The parser adds no string to its object before that. */
  private pair(wire: Unfinished, slot: Slot): [string, Reading][] {
    const key = isObject(wire.value) ? wire.value.key : undefined;
    return typeof key === "string" ? [[key, this.part(wire, "value", slot)]] : [];
  }

  /** The list that holds a record's entries, or a tuple's rest. */
  private listedIn(wire: Unfinished): Unfinished | undefined {
    const listed = childOf(wire, this.reader.outline.entriesKey);
    return Array.isArray(listed.value) ? listed : undefined;
  }

  private undeclared(wire: Unfinished, fields: Field[]): string[] {
    return keysOf(wire).filter((key) => !fields.some(({ name }) => name === key));
  }
}

/** The start of free text is text. The start of an enum's value, a date or an address is none of those. */
function readStart({ type, enum: members, format, pattern }: JsonSchema, start: string): Reading {
  if (type !== "string") return OTHER_TYPE;
  if (members && !members.some((member) => String(member).startsWith(start))) {
    return { value: undefined, misfit: MISFIT.invalid };
  }
  return members || format || pattern ? NOTHING : { value: start, misfit: 0 };
}

function keysOf({ value, last }: Unfinished): string[] {
  const keys = Object.keys(Object(value));
  return last && !Object.hasOwn(Object(value), last.key) ? [...keys, last.key] : keys;
}

function childOf({ value, last }: Unfinished, key: string): Unfinished {
  return last?.key === key ? last.part : { value: Object.getOwnPropertyDescriptor(value, key)?.value };
}

function list(items: Reading[], misfit = 0): Reading {
  const value = untilGap(items.map((item) => item.value));
  return { value, misfit: items.reduce((sum, item) => sum + item.misfit, misfit) };
}

function untilGap(items: unknown[]): unknown[] {
  const gap = items.indexOf(undefined);
  return gap < 0 ? items : items.slice(0, gap);
}

function commonPart(one: unknown, other: unknown): unknown {
  if (one === other) return one;
  if (Array.isArray(one) && Array.isArray(other)) return untilGap(one.map((item, at) => commonPart(item, other[at])));
  if (!isObject(one) || !isObject(other)) return undefined;
  const shared = Object.entries(one).map(([key, value]) => [key, commonPart(value, other[key])]);
  return Object.fromEntries(shared.filter(([, value]) => value !== undefined));
}
