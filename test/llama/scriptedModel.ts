/**
 * A one-layer model file of 1 MB whose weights spell a script. llama-server runs it like any other, with its real
 * template, parser, grammar and stream, and nothing is downloaded.
 *
 * Each token's embedding is an axis of its own, and the output matrix names the token that follows it. The attention
 * is uniform, and only reports on one more axis whether a tool's result is in the context.
 */
import { Bool, Float, Int, type Tensor, Text, toGguf, Uint } from "./gguf.ts"

export interface Script {
  /** What the model says until a tool has answered. Without it, the model answers at once. */
  readonly call?: { readonly name: string; readonly arguments: object }
  /** The tokens of its answer, each used once. Without them, the model makes its call for ever. */
  readonly answer?: ReadonlyArray<string>
  /** Repeats the answer until the context is full. */
  readonly isEndless?: boolean
}

const width = 320
/** Attention is most of the server's work, so the model has one narrow head. */
const headWidth = 32
const hasResultAxis = width - 1
const end = "<|im_end|>"
const resultMark = "<tool_response>"
const newline = "<0x0A>"

const controls = ["<s>", end, "<|im_start|>", resultMark]
const bytes = Array.from({ length: 256 }, (_, byte) => `<0x${byte.toString(16).toUpperCase().padStart(2, "0")}>`)

const tokenTypes = { normal: 1, unknown: 2, control: 3, byte: 6 }

const typeOf = (token: string): number => {
  if (token === "<unk>") return tokenTypes.unknown
  return controls.includes(token) ? tokenTypes.control : bytes.includes(token) ? tokenTypes.byte : tokenTypes.normal
}

/** ChatML, with calls in the style of Hermes. */
const template = String.raw`
{%- if tools %}
  {{- '<|im_start|>system\nTools:\n' }}
  {%- for tool in tools %}{{ tool | tojson }}{%- endfor %}
  {{- '<|im_end|>\n' }}
{%- endif %}
{%- for message in messages %}
  {{- '<|im_start|>' + message.role + '\n' }}
  {%- if message.role == 'tool' %}{{ '<tool_response>' }}{%- endif %}
  {{- message.content or '' }}
  {%- for call in message.tool_calls or [] %}
    {{- '<tool_call>\n{"name": "' + call.function.name + '", "arguments": ' }}
    {{- call.function.arguments | tojson }}
    {{- '}\n</tool_call>' }}
  {%- endfor %}
  {{- '<|im_end|>\n' }}
{%- endfor %}
{%- if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{%- endif %}`

type Cell = readonly [row: number, column: number, value: number]

const matrix = (columns: number, rows: number, cells: ReadonlyArray<Cell> = []): Tensor => {
  const data = new Float32Array(columns * rows)
  for (const [row, column, value] of cells) data[row * columns + column] = value
  return { shape: [columns, rows], data }
}

const ones: Tensor = { shape: [width], data: new Float32Array(width).fill(1) }

/** The arguments are cut in two, so that they are streamed in fragments. */
const tokensOf = (call: NonNullable<Script["call"]>): Array<string> => {
  const json = JSON.stringify(call.arguments)
  const half = json.length / 2
  return [
    "<tool_call>",
    `\n{"name": "${call.name}", `,
    `"arguments": ${json.slice(0, half)}`,
    `${json.slice(half)}}\n`,
    "</tool_call>"
  ]
}

/** The script holds for prompts of 60 to 50,000 tokens, and each byte of a prompt is a token. */
export const scriptedModel = ({ answer = [], call, isEndless = false }: Script): Buffer => {
  const calling = call ? tokensOf(call) : []
  const tokens = ["<unk>", ...controls, ...bytes, ...calling, ...answer]
  const id = (token: string) => tokens.indexOf(token)

  const chain = (words: ReadonlyArray<string>, last: string) =>
    words.map((word, at): Cell => [id(words[at + 1] ?? last), id(word), 100])
  // A prompt ends with a newline. After it the call is a little likelier than the answer, until a result tips the scale.
  const successors: Array<Cell> = [
    ...chain(calling, end),
    ...chain(answer, isEndless ? (answer[0] ?? end) : end),
    ...calling.slice(0, 1).map((first): Cell => [id(first), id(newline), 100]),
    ...answer.slice(0, 1).flatMap((first): Array<Cell> => [
      [id(first), id(newline), 99.9],
      [id(first), hasResultAxis, 100]
    ])
  ]
  const axes = tokens.map((_, at): Cell => [at, at, 1])

  return toGguf(
    {
      "general.architecture": Text.one("llama"),
      "llama.context_length": Uint.one(50_000),
      "llama.embedding_length": Uint.one(width),
      "llama.block_count": Uint.one(1),
      "llama.feed_forward_length": Uint.one(32),
      "llama.attention.head_count": Uint.one(1),
      "llama.attention.key_length": Uint.one(headWidth),
      "llama.attention.value_length": Uint.one(headWidth),
      "llama.attention.layer_norm_rms_epsilon": Float.one(1e-6),
      "tokenizer.ggml.model": Text.one("llama"),
      // This tokenizer writes a space as "▁".
      "tokenizer.ggml.tokens": Text.list(tokens.map((token) => token.replaceAll(" ", "▁"))),
      "tokenizer.ggml.scores": Float.list(tokens.map(() => 0)),
      "tokenizer.ggml.token_type": Int.list(tokens.map(typeOf)),
      "tokenizer.ggml.add_space_prefix": Bool.one(false),
      "tokenizer.ggml.bos_token_id": Uint.one(id("<s>")),
      "tokenizer.ggml.eos_token_id": Uint.one(id(end)),
      "tokenizer.chat_template": Text.one(template.trimStart())
    },
    {
      "token_embd.weight": matrix(width, tokens.length, axes),
      "blk.0.attn_norm.weight": ones,
      "blk.0.attn_q.weight": matrix(width, headWidth),
      "blk.0.attn_k.weight": matrix(width, headWidth),
      "blk.0.attn_v.weight": matrix(width, headWidth, [[0, id(resultMark), 1]]),
      "blk.0.attn_output.weight": matrix(headWidth, width, [[hasResultAxis, 0, 3]]),
      "blk.0.ffn_norm.weight": ones,
      "blk.0.ffn_gate.weight": matrix(width, 32),
      "blk.0.ffn_up.weight": matrix(width, 32),
      "blk.0.ffn_down.weight": matrix(32, width),
      "output_norm.weight": ones,
      "output.weight": matrix(width, tokens.length, successors)
    }
  )
}
