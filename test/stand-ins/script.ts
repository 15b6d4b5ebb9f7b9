import type { Json } from "./json.ts"

export type ApiName = "chat" | "responses" | "anthropic"

/** A request as the model sees it, the same for every API. */
export interface Turn {
  readonly api: ApiName
  readonly model: string
  readonly instructions: string
  readonly tools: ReadonlyArray<{ readonly name: string; readonly description: string; readonly schema: Json }>
  /** The last text that the user sent. */
  readonly userText: string
  /** The tool results since that text. Only Anthropic has an error flag, so `isError` is false elsewhere. */
  readonly results: ReadonlyArray<{ readonly id: string; readonly text: string; readonly isError: boolean }>
  readonly body: Json
}

/** Token counts. `input` includes `cached` and `cacheWrite`, and `output` includes `reasoning`. */
export interface Usage {
  readonly input: number
  readonly output: number
  readonly cached: number
  readonly cacheWrite: number
  readonly reasoning: number
}

/** What the model says. */
export interface Answer {
  readonly text?: string
  /** Chat Completions shows none of it, and only counts its tokens. */
  readonly reasoning?: string
  /** String arguments are sent as they are, except that a plain Anthropic reply has `{}` for broken JSON. */
  readonly calls?: ReadonlyArray<{ readonly name: string; readonly arguments: string | object; readonly id?: string }>
  /** Defaults to a normal end. A reason not listed here goes on the wire as it is. */
  readonly stop?: "length" | "refusal" | "content_filter" | (string & {})
  /** Counts left out are estimated from the length of the text. */
  readonly usage?: Partial<Usage>
  /** Breaks the reply after its content and before its closing events. */
  readonly cut?: "error" | "failed" | "end" | "reset" | "stall"
}

/** An HTTP response, sent as it is. Bodies and chunks that are not strings are sent as JSON. */
export interface Verbatim {
  readonly status?: number
  readonly headers?: Readonly<Record<string, string>>
  readonly body?: unknown
  /** An object becomes one server-sent event, named by its `type` if it has one. A string is written untouched. */
  readonly chunks?: ReadonlyArray<string | Json>
}

export type Reply = Answer | { readonly verbatim: (api: ApiName) => Verbatim } | { readonly hang: true }

/** Replies in order, or a function that picks one. A request that is rejected never reaches the script. */
export type Script = ReadonlyArray<Reply> | ((turn: Turn) => Reply | Promise<Reply>)
