import { type Api, callsOf, fragmentsOf, type Input, latestOf, newId, refusalOf, type Rendering } from "./api.ts"
import { toolOf, usageOf } from "./api.ts"
import { serverErrorMessage } from "./failures.ts"
import { type Json, objectsOf, stringOf, textOf } from "./json.ts"
import { conversationOf, encryptedContentOf, type Memory, responsesFault } from "./responsesRules.ts"
import type { Answer, Turn } from "./script.ts"

/** An output item when it is done, as it starts, and the events in between. */
interface Output {
  readonly item: Json
  readonly start: Json
  readonly events: ReadonlyArray<Json>
}

const reasoningOutput = (text: string): Output => {
  const id = newId("rs_")
  const part = { type: "summary_text", text }
  const item = { id, type: "reasoning", summary: text === "" ? [] : [part], encrypted_content: encryptedContentOf(id) }
  const events = [
    { type: "response.reasoning_summary_part.added", part: { ...part, text: "" } },
    ...fragmentsOf(text).map((delta) => ({ type: "response.reasoning_summary_text.delta", delta })),
    { type: "response.reasoning_summary_text.done", text },
    { type: "response.reasoning_summary_part.done", part }
  ]
  return {
    item,
    // Only the finished item has the whole of the encrypted content.
    start: { ...item, summary: [], encrypted_content: item.encrypted_content.slice(0, 12) },
    events: text === "" ? [] : events.map((event) => ({ ...event, summary_index: 0 }))
  }
}

const messageOutput = (text: string, kind: "output_text" | "refusal", phase: string, status: string): Output => {
  const field = kind === "refusal" ? "refusal" : "text"
  const logprobs = kind === "output_text" && { logprobs: [] }
  const part = { type: kind, [field]: text, ...(logprobs && { annotations: [], ...logprobs }) }
  const item = { id: newId("msg_"), type: "message", role: "assistant", status, phase, content: [part] }
  const events = [
    { type: "response.content_part.added", part: { ...part, [field]: "" } },
    ...fragmentsOf(text).map((delta) => ({ type: `response.${kind}.delta`, delta, ...logprobs })),
    { type: `response.${kind}.done`, [field]: text, ...logprobs },
    { type: "response.content_part.done", part }
  ]
  return {
    item,
    start: { ...item, status: "in_progress", content: [] },
    events: events.map((event) => ({ ...event, content_index: 0 }))
  }
}

const callOutput = (call_id: string, name: string, json: string, status: string): Output => {
  const item = { id: newId("fc_"), type: "function_call", status, call_id, name, arguments: json }
  return {
    item,
    start: { ...item, status: "in_progress", arguments: "" },
    events: [
      ...fragmentsOf(json).map((delta) => ({ type: "response.function_call_arguments.delta", delta })),
      { type: "response.function_call_arguments.done", name, arguments: json }
    ]
  }
}

/** Only the last item shares the status of a response that was cut short. */
const outputsOf = (answer: Answer, status: string): ReadonlyArray<Output> => {
  const calls = callsOf(answer, "call_")
  const refusal = refusalOf(answer)
  const text = refusal ?? answer.text
  const [phase, textStatus] = calls.length > 0 ? ["commentary", "completed"] : ["final_answer", status]
  return [
    ...(answer.reasoning === undefined ? [] : [reasoningOutput(answer.reasoning)]),
    ...(text === undefined ? [] : [messageOutput(text, refusal ? "refusal" : "output_text", phase, textStatus)]),
    ...calls.map((call) => callOutput(call.id, call.name, call.arguments, call === calls.at(-1) ? status : "completed"))
  ]
}

const remember = (memory: Memory, body: Json, id: string, output: ReadonlyArray<Json>): void => {
  const [first, ...followers] = output
  if (first?.type === "reasoning") for (const item of followers) memory.reasoningOf.set(item.id, first.id)
  if (body.store === false) return
  memory.responses.set(id, [...conversationOf(body, memory), ...output])
  for (const item of output) memory.stored.set(item.id, item)
}

const render = (body: Json, answer: Answer, memory: Memory): Rendering => {
  const reason = answer.stop === "length" ? "max_output_tokens" : answer.stop === "refusal" ? undefined : answer.stop
  const status = reason === undefined ? "completed" : "incomplete"
  const outputs = outputsOf(answer, status)
  const output = outputs.map(({ item }) => item)
  const counts = usageOf(body, answer)
  const started = {
    id: newId("resp_"),
    object: "response",
    created_at: Math.floor(Date.now() / 1000),
    status: "in_progress",
    error: null,
    incomplete_details: null,
    instructions: body.instructions ?? null,
    metadata: body.metadata ?? {},
    model: body.model,
    output: [],
    parallel_tool_calls: body.parallel_tool_calls ?? true,
    previous_response_id: body.previous_response_id ?? null,
    store: body.store ?? true,
    temperature: body.temperature ?? 1,
    text: body.text ?? { format: { type: "text" } },
    tool_choice: body.tool_choice ?? "auto",
    tools: body.tools ?? [],
    top_p: body.top_p ?? 1,
    usage: null
  }
  const usage = {
    input_tokens: counts.input,
    input_tokens_details: { cached_tokens: counts.cached, cache_write_tokens: counts.cacheWrite },
    output_tokens: counts.output,
    output_tokens_details: { reasoning_tokens: counts.reasoning },
    total_tokens: counts.input + counts.output
  }
  const error = { code: "server_error", message: serverErrorMessage }
  const response = { ...started, status, incomplete_details: reason === undefined ? null : { reason }, output, usage }
  const failed = { ...started, status: "failed", error, output }
  const events = [
    { type: "response.created", response: started },
    { type: "response.in_progress", response: started },
    ...outputs.flatMap(({ item, start, events }, output_index) => [
      { type: "response.output_item.added", output_index, item: start },
      ...events.map((event) => ({ ...event, item_id: item.id, output_index })),
      { type: "response.output_item.done", output_index, item }
    ])
  ].map((event, sequence_number) => ({ ...event, sequence_number }))
  const sequence_number = events.length
  remember(memory, body, started.id, output)
  return {
    body: response,
    events,
    closing: [{ type: `response.${status}`, response, sequence_number }],
    error: { type: "error", error: { type: "server_error", ...error, param: null }, sequence_number },
    failed: { body: failed, event: { type: "response.failed", response: failed, sequence_number } }
  }
}

const inputOf = ({ type, role, content, call_id, output }: Json): ReadonlyArray<Input> => {
  if (type === "function_call_output") return [{ id: stringOf(call_id), text: textOf(output), isError: false }]
  return role === "user" ? [textOf(content)] : []
}

const turn = (body: Json, items: ReadonlyArray<Json>): Turn => ({
  api: "responses",
  model: stringOf(body.model),
  instructions: [{ role: "system", content: body.instructions }, ...items]
    .filter(({ role, content }) => (role === "system" || role === "developer") && content != null)
    .map(({ content }) => textOf(content))
    .join("\n"),
  tools: objectsOf(body.tools).map(toolOf),
  ...latestOf(items.flatMap(inputOf)),
  body
})

/** OpenAI Responses. */
export const responsesApi = (pedantic: boolean): Api => {
  const memory: Memory = { responses: new Map(), stored: new Map(), reasoningOf: new Map() }
  return {
    fault: (body) => responsesFault(body, memory, pedantic),
    turn: (body) => turn(body, conversationOf(body, memory)),
    render: (body, answer) => render(body, answer, memory)
  }
}
