import { type Api, callsOf, fragmentsOf, type Input, latestOf, newId, refusalOf, toolOf, usageOf } from "./api.ts"
import { chatFault } from "./chatRules.ts"
import { openaiError, serverErrorMessage } from "./failures.ts"
import { type Json, objectOf, objectsOf, stringOf, textOf } from "./json.ts"

const inputOf = ({ role, content, tool_call_id }: Json): ReadonlyArray<Input> => {
  if (role === "tool") return [{ id: stringOf(tool_call_id), text: textOf(content), isError: false }]
  return role === "user" ? [textOf(content)] : []
}

const turn: Api["turn"] = (body) => ({
  api: "chat",
  model: stringOf(body.model),
  instructions: objectsOf(body.messages)
    .filter(({ role }) => role === "system" || role === "developer")
    .map(({ content }) => textOf(content))
    .join("\n"),
  tools: objectsOf(body.tools).map((tool) => toolOf(objectOf(tool.function ?? tool.custom))),
  ...latestOf(objectsOf(body.messages).flatMap(inputOf)),
  body
})

const render: Api["render"] = (body, answer) => {
  const calls = callsOf(answer, "call_")
  const refusal = refusalOf(answer) ?? null
  const content = refusal === null ? (answer.text ?? (calls.length > 0 ? null : "")) : null
  const finish_reason = refusal === null ? (answer.stop ?? (calls.length > 0 ? "tool_calls" : "stop")) : "stop"
  const counts = usageOf(body, answer)
  const usage = {
    prompt_tokens: counts.input,
    completion_tokens: counts.output,
    total_tokens: counts.input + counts.output,
    prompt_tokens_details: { cached_tokens: counts.cached, cache_write_tokens: counts.cacheWrite },
    completion_tokens_details: { reasoning_tokens: counts.reasoning }
  }
  const head = { id: newId("chatcmpl-"), created: Math.floor(Date.now() / 1000), model: body.model }
  const withUsage = objectOf(body.stream_options).include_usage === true
  const chunk = (delta: Json, finish_reason: string | null = null) => ({
    ...head,
    object: "chat.completion.chunk",
    choices: [{ index: 0, delta, logprobs: null, finish_reason }],
    ...(withUsage && { usage: null })
  })
  const tool_calls = calls.map(({ id, ...fn }) => ({ id, type: "function", function: fn }))
  const message = { role: "assistant", content, refusal, annotations: [], ...(calls.length > 0 && { tool_calls }) }
  return {
    body: {
      ...head,
      object: "chat.completion",
      choices: [{ index: 0, message, logprobs: null, finish_reason }],
      usage
    },
    events: [
      chunk({ role: "assistant", content: content === null ? null : "", refusal: null }),
      ...fragmentsOf(content ?? "").map((piece) => chunk({ content: piece })),
      ...fragmentsOf(refusal ?? "").map((piece) => chunk({ refusal: piece })),
      ...calls.flatMap(({ id, name, arguments: json }, index) => [
        chunk({ tool_calls: [{ index, id, type: "function", function: { name, arguments: "" } }] }),
        ...fragmentsOf(json).map((piece) => chunk({ tool_calls: [{ index, function: { arguments: piece } }] }))
      ])
    ],
    closing: [
      chunk({}, finish_reason),
      ...(withUsage ? [{ ...chunk({}), choices: [], usage }] : []),
      "data: [DONE]\n\n"
    ],
    error: openaiError("server_error", serverErrorMessage)
  }
}

/** OpenAI Chat Completions. */
export const chatApi = (pedantic: boolean): Api => ({ fault: (body) => chatFault(body, pedantic), turn, render })
