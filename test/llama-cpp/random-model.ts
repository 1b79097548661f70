// A model for llama.cpp that needs no download: one layer of seeded random weights, in the GGUF format.
import { createHash } from "node:crypto";

const WIDTH = 32;
const ALIGNMENT = 32;
const TYPE = { uint32: 4, int32: 5, float32: 6, string: 8, array: 9 };
const TOKEN = { normal: 1, unknown: 2, control: 3, byte: 6 };

/** Like Gemma's and Mistral's templates, it refuses a conversation whose roles do not alternate. */
const CHAT_TEMPLATE = `
{%- for message in messages if message.role != "system" -%}
  {%- if (message.role == "user") != (loop.index0 % 2 == 0) -%}
    {{- raise_exception("Conversation roles must alternate") -}}
  {%- endif -%}
{%- endfor -%}
{%- for message in messages -%}{{- message.role + ": " + message.content + "\\n" -}}{%- endfor -%}
{%- if add_generation_prompt -%}{{- "assistant: " -}}{%- endif -%}`;

const range = (length: number): number[] => Array.from({ length }, (_, index) => index);

/** `bias` is added to a token's logit, so that the model writes ASCII, closes its strings and comes to an end. */
const VOCABULARY = [
  { text: "<unk>", type: TOKEN.unknown, bias: -30 },
  { text: "<s>", type: TOKEN.control, bias: -30 },
  { text: "</s>", type: TOKEN.control, bias: 1 },
  ...range(256).map((byte) => ({
    text: `<0x${byte.toString(16).toUpperCase().padStart(2, "0")}>`,
    type: TOKEN.byte,
    bias: -30,
  })),
  ...["▁", ...range(94).map((offset) => String.fromCharCode(33 + offset))].map((text) => ({
    text,
    type: TOKEN.normal,
    bias: '"@.]'.includes(text) ? 1.5 : 0,
  })),
];

const uint32 = (value: number): Buffer => Buffer.from(Uint32Array.of(value).buffer);
const uint64 = (value: number): Buffer => Buffer.from(BigUint64Array.of(BigInt(value)).buffer);
const float32 = (values: number[]): Buffer => Buffer.from(Float32Array.from(values).buffer);
const string = (text: string): Buffer => Buffer.concat([uint64(Buffer.byteLength(text)), Buffer.from(text)]);
const typed = (type: number, ...data: Buffer[]): Buffer => Buffer.concat([uint32(type), ...data]);
const list = (type: number, items: Buffer[]): Buffer => typed(TYPE.array, uint32(type), uint64(items.length), ...items);

const METADATA = {
  "general.architecture": typed(TYPE.string, string("llama")),
  "llama.block_count": typed(TYPE.uint32, uint32(1)),
  "llama.context_length": typed(TYPE.uint32, uint32(4096)),
  "llama.embedding_length": typed(TYPE.uint32, uint32(WIDTH)),
  "llama.feed_forward_length": typed(TYPE.uint32, uint32(WIDTH)),
  "llama.attention.head_count": typed(TYPE.uint32, uint32(1)),
  "llama.attention.layer_norm_rms_epsilon": typed(TYPE.float32, float32([1e-5])),
  "tokenizer.chat_template": typed(TYPE.string, string(CHAT_TEMPLATE)),
  "tokenizer.ggml.model": typed(TYPE.string, string("llama")),
  "tokenizer.ggml.tokens": list(
    TYPE.string,
    VOCABULARY.map(({ text }) => string(text)),
  ),
  "tokenizer.ggml.token_type": list(
    TYPE.int32,
    VOCABULARY.map(({ type }) => uint32(type)),
  ),
};

interface Tensor {
  name: string;
  shape: number[];
  values: number[];
}

/** Small weights that follow from the tensor's name. `firstColumn` replaces the first weight of each row. */
function matrix(name: string, rows: number, firstColumn?: (row: number) => number): Tensor {
  const bytes = createHash("shake128", { outputLength: rows * WIDTH }).update(name);
  const values = [...bytes.digest()].map((byte, at) =>
    firstColumn && at % WIDTH === 0 ? firstColumn(at / WIDTH) : (byte - 127.5) / 1000,
  );
  return { name, shape: [WIDTH, rows], values };
}

function tensors(): Tensor[] {
  const norms = ["output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"];
  const layer = ["attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"];
  return [
    // Every embedding is large in its first place, which normalizes to about √WIDTH and so carries the bias.
    matrix("token_embd", VOCABULARY.length, () => 4),
    matrix("output", VOCABULARY.length, (row) => (VOCABULARY[row]?.bias ?? 0) / Math.sqrt(WIDTH)),
    ...norms.map((name) => ({ name, shape: [WIDTH], values: range(WIDTH).fill(1) })),
    ...layer.map((name) => matrix(`blk.0.${name}`, WIDTH)),
  ];
}

/** The bytes of the file, which are the same every time. */
export function randomModel(): Buffer {
  const all = tensors();
  let offset = 0;
  const descriptions = all.flatMap(({ name, shape, values }) => {
    // Type 0 is float32. Rows of WIDTH floats keep every tensor aligned.
    const description = [
      string(`${name}.weight`),
      uint32(shape.length),
      ...shape.map(uint64),
      uint32(0),
      uint64(offset),
    ];
    offset += values.length * 4;
    return description;
  });
  const metadata = Object.entries(METADATA);
  const header = Buffer.concat([
    Buffer.from("GGUF"),
    uint32(3),
    uint64(all.length),
    uint64(metadata.length),
    ...metadata.flatMap(([key, value]) => [string(key), value]),
    ...descriptions,
  ]);
  const padded = Buffer.concat([header], Math.ceil(header.length / ALIGNMENT) * ALIGNMENT);
  return Buffer.concat([padded, ...all.map(({ values }) => float32(values))]);
}
