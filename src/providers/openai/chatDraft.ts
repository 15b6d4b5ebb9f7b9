/**
 * Puts a Chat Completions stream together. Compatible servers leave out, repeat and add fields, so none is relied on.
 */
import * as Predicate from "effect/Predicate"
import type { OpenAI } from "openai"
import type { Delta } from "../../model/definition.ts"
import { parseJson } from "../json.ts"
import { argumentsText } from "./request.ts"

/** Fields that OpenAI does not have, and that their server may want back. */
export type Extras = Readonly<Record<string, unknown>>

interface Call {
  readonly index: number | undefined
  id: string
  name: string
  arguments: string
  extras: Extras
}

export interface Draft {
  readonly calls: Array<Call>
  text: string
  refuses: boolean
  extras: Extras
  finishReason?: string
  usage?: OpenAI.CompletionUsage
}

type Fragment = OpenAI.ChatCompletionChunk.Choice.Delta.ToolCall

export const emptyDraft = (): Draft => ({ calls: [], text: "", refuses: false, extras: {} })

const messageFields = new Set(["role", "content", "refusal", "tool_calls", "function_call", "annotations", "index"])
const callFields = new Set(["index", "id", "type", "function"])

/** Reasoning comes in pieces and lists grow. Anything else, such as a signature, comes whole and may be repeated. */
const merge = (key: string, before: unknown, next: unknown): unknown => {
  if (Predicate.isString(before) && Predicate.isString(next)) {
    return /reason|think|thought|content|text/.test(key) && !/signature|_id$/.test(key) ? before + next : next || before
  }
  if (Array.isArray(before) && Array.isArray(next)) return before.concat(next)
  return Predicate.isObject(before) && Predicate.isObject(next) ? withExtras(before, next) : next
}

const withExtras = (extras: Extras, piece: object, known?: ReadonlySet<string>): Extras => {
  const added = Object.entries(piece)
    .filter(([key, value]) => !known?.has(key) && Predicate.isNotNullish(value))
    .map(([key, value]) => [key, merge(key, extras[key], value)] as const)
  return added.length === 0 ? extras : { ...extras, ...Object.fromEntries(added) }
}

/** Calls may share an index or have none. Then a new one shows by its id, its name, or arguments after whole ones. */
const continues = (call: Call, { function: fn, id }: Fragment): boolean => {
  if (id && call.id && id !== call.id) return false
  if (!fn?.name || call.name === "") return true
  if (fn.name !== call.name) return false
  const startsOver = argumentsText(fn.arguments).trimStart().startsWith("{")
  return !(startsOver && Predicate.isObject(parseJson(call.arguments)))
}

const addFragment = (calls: Array<Call>, fragment: Fragment): void => {
  const index: number | undefined = fragment.index ?? undefined
  const candidates = index === undefined ? calls : calls.filter((call) => call.index === index)
  let call = candidates.findLast(({ id }) => id !== "" && id === fragment.id) ?? candidates.at(-1)
  if (call === undefined || !continues(call, fragment)) {
    call = { index, id: "", name: "", arguments: "", extras: {} }
    calls.push(call)
  }
  call.id ||= fragment.id ?? ""
  call.name ||= fragment.function?.name ?? ""
  call.arguments += argumentsText(fragment.function?.arguments)
  call.extras = withExtras(call.extras, fragment, callFields)
}

const stringAt = (holder: object, key: string): string =>
  Predicate.hasProperty(holder, key) && Predicate.isString(holder[key]) ? holder[key] : ""

/** Adds a chunk to `draft`, and gives what is to be shown of it. */
export const fold = (draft: Draft, chunk: OpenAI.ChatCompletionChunk): ReadonlyArray<Delta> => {
  const choice = chunk.choices?.[0]
  if (chunk.usage) draft.usage = chunk.usage
  if (choice?.finish_reason) draft.finishReason = choice.finish_reason
  const delta = choice?.delta
  if (!delta) return []

  const text = stringAt(delta, "content") + stringAt(delta, "refusal")
  const reasoning = stringAt(delta, "reasoning_content") || stringAt(delta, "reasoning")
  draft.text += text
  draft.refuses ||= Boolean(delta.refusal)
  draft.extras = withExtras(draft.extras, delta, messageFields)
  for (const fragment of delta.tool_calls ?? []) addFragment(draft.calls, fragment)
  return reasoning === "" ? [text] : [{ _tag: "ReasoningDelta", text: reasoning }, text]
}
