import { anthropicFault, type Memory } from "./anthropicRules.ts"
import { type Api, callsOf, fragmentsOf, type Input, latestOf, newId, type Rendering, toolOf, usageOf } from "./api.ts"
import { anthropicError } from "./failures.ts"
import { type Json, objectOf, objectsOf, parseJson, stringOf, textOf } from "./json.ts"
import type { Answer } from "./script.ts"
import { blocksOf, prefixesOf, sign } from "./thinking.ts"

/** A content block when it is done, as it starts, and the deltas in between. */
interface Content {
  readonly block: Json
  readonly start: Json
  readonly deltas: ReadonlyArray<Json>
}

const thinkingContent = (thinking: string, signature: string): Content => ({
  block: { type: "thinking", thinking, signature },
  start: { type: "thinking", thinking: "", signature: "" },
  deltas: [
    ...fragmentsOf(thinking).map((piece) => ({ type: "thinking_delta", thinking: piece })),
    { type: "signature_delta", signature }
  ]
})

const textContent = (text: string): Content => ({
  block: { type: "text", text, citations: null },
  start: { type: "text", text: "", citations: null },
  deltas: fragmentsOf(text).map((piece) => ({ type: "text_delta", text: piece }))
})

const callContent = (id: string, name: string, json: string): Content => {
  const start = { type: "tool_use", id, name, input: {}, caller: { type: "direct" } }
  const pieces = ["", ...(json === "{}" ? [] : fragmentsOf(json))]
  return {
    block: { ...start, input: objectOf(parseJson(json)) },
    start,
    deltas: pieces.map((partial_json) => ({ type: "input_json_delta", partial_json }))
  }
}

const stopReasons = new Map([
  ["length", "max_tokens"],
  ["content_filter", "refusal"]
])

const render = (body: Json, answer: Answer, memory: Memory): Rendering => {
  const { reasoning, text } = answer
  const calls = callsOf(answer, "toolu_")
  const prefix = stringOf(prefixesOf(body).at(-1))
  const contents = [
    ...(reasoning === undefined ? [] : [thinkingContent(reasoning, sign(reasoning, prefix))]),
    ...(text === undefined ? [] : [textContent(text)]),
    ...calls.map((call) => callContent(call.id, call.name, call.arguments))
  ]
  if (reasoning !== undefined) for (const { id } of calls) memory.thoughtOut.add(prefix + id)
  if (answer.stop === "pause_turn") memory.paused.add(prefix)
  const stop_reason = stopReasons.get(answer.stop ?? "") ?? answer.stop ?? (calls.length > 0 ? "tool_use" : "end_turn")
  const stop_details = stop_reason === "refusal" ? { type: "refusal", category: null, explanation: null } : null
  const stop = { stop_reason, stop_sequence: null, stop_details }
  const counts = usageOf(body, answer)
  const input = {
    input_tokens: counts.input - counts.cached - counts.cacheWrite,
    cache_read_input_tokens: counts.cached,
    cache_creation_input_tokens: counts.cacheWrite
  }
  const usage = { ...input, output_tokens: counts.output, output_tokens_details: { thinking_tokens: counts.reasoning } }
  const head = { id: newId("msg_"), type: "message", role: "assistant", model: body.model }
  const started = { ...head, content: [], stop_reason: null, stop_sequence: null, stop_details: null }
  return {
    body: { ...head, content: contents.map(({ block }) => block), ...stop, usage },
    events: [
      { type: "message_start", message: { ...started, usage: { ...input, output_tokens: 1 } } },
      { type: "ping" },
      ...contents.flatMap(({ start, deltas }, index) => [
        { type: "content_block_start", index, content_block: start },
        ...deltas.map((delta) => ({ type: "content_block_delta", index, delta })),
        { type: "content_block_stop", index }
      ])
    ],
    closing: [{ type: "message_delta", delta: stop, usage }, { type: "message_stop" }],
    error: anthropicError("overloaded_error", "Overloaded")
  }
}

const resultOf = (block: Json): Input => ({
  id: stringOf(block.tool_use_id),
  text: textOf(block.content),
  isError: block.is_error === true
})

const inputsOf = ({ role, content }: Json): ReadonlyArray<Input> => {
  const results = blocksOf(content).filter(({ type }) => type === "tool_result")
  return role === "user" ? [...results.map(resultOf), textOf(content)] : []
}

const turn: Api["turn"] = (body) => ({
  api: "anthropic",
  model: stringOf(body.model),
  instructions: textOf(body.system),
  tools: objectsOf(body.tools).map(toolOf),
  ...latestOf(objectsOf(body.messages).flatMap(inputsOf)),
  body
})

/** Anthropic Messages. */
export const anthropicApi = (pedantic: boolean): Api => {
  const memory: Memory = { thoughtOut: new Set(), paused: new Set() }
  return {
    fault: (body) => anthropicFault(body, memory, pedantic),
    turn,
    render: (body, answer) => render(body, answer, memory)
  }
}
