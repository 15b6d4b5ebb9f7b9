import { randomBytes } from "node:crypto"
import { callsOf, fragmentsOf, usageOf } from "../api.ts"
import { firstOf } from "../fault.ts"
import { type Json, listOf, objectsOf, stringOf } from "../json.ts"
import { dummyKey, sse, type Vendor } from "./server.ts"

const messagesFault = (messages: ReadonlyArray<Json>): string | undefined =>
  firstOf(messages, ({ content, role, tool_call_id, tool_calls }, index) => {
    const ids = [...objectsOf(tool_calls).map(({ id }) => id), ...(role === "tool" ? [tool_call_id] : [])]
    const badId = ids.map(stringOf).find((id) => !/^[a-z\d]{9}$/i.test(id))
    if (badId !== undefined) return `Tool call id was ${badId} but must be a-z, A-Z, 0-9, with a length of 9.`
    if (role === "user" && messages[index - 1]?.role === "tool") return "Unexpected role 'user' after role 'tool'"
    if (role !== "assistant") return undefined
    if (!content && tool_calls === undefined)
      return "Assistant message must have either content or tool_calls, but not none."
    const results = messages.slice(index + 1, index + 1 + listOf(tool_calls).length)
    const answered = new Set(results.map((result) => result.tool_call_id))
    return answered.size === ids.length && ids.every((id) => answered.has(id))
      ? undefined
      : "Not the same number of function calls and responses"
  })

const errorBody: Vendor["errorBody"] = ({ message, status }) => ({
  object: "error",
  message,
  type: status === 429 ? "rate_limited" : "invalid_request_error",
  param: null,
  code: null
})

const chunk = (delta: Json, finish_reason: string | null = null, usage?: Json) =>
  sse({ id: "r", choices: [{ index: 0, delta, finish_reason }], usage })

/** Mistral's chat completions. */
export const mistral: Vendor = {
  route: /^\/chat\/completions$/,
  contentType: "text/event-stream",
  isAuthorized: (headers) => headers.authorization === `Bearer ${dummyKey}`,
  badKey: { status: 401, message: "Unauthorized" },
  overflow: "Prompt contains 40961 tokens and 0 draft tokens, too large for model with 40960 maximum context length",
  errorBody,
  fault: (body) =>
    body.response_format !== undefined && body.tools !== undefined
      ? "Cannot specify response format and tools at the same time."
      : messagesFault(objectsOf(body.messages)),
  render: (body, answer) => {
    const { cached, input, output } = usageOf(body, answer)
    const tool_calls = callsOf(answer, "").map(({ arguments: json, name }, index) => ({
      index,
      id: randomBytes(5).toString("hex").slice(1),
      function: { name, arguments: json }
    }))
    return {
      events: [
        chunk({ role: "assistant", content: "" }),
        ...fragmentsOf(answer.reasoning ?? "").map((text) =>
          chunk({ content: [{ type: "thinking", thinking: [{ type: "text", text }] }] })
        ),
        ...fragmentsOf(answer.text ?? "").map((content) => chunk({ content })),
        ...(tool_calls.length > 0 ? [chunk({ tool_calls })] : [])
      ],
      closing: [
        chunk({ content: "" }, answer.stop ?? (tool_calls.length > 0 ? "tool_calls" : "stop"), {
          prompt_tokens: input,
          completion_tokens: output,
          total_tokens: input + output,
          prompt_tokens_details: { cached_tokens: cached }
        }),
        "data: [DONE]\n\n"
      ],
      error: sse({ error: { code: 429, message: "Service tier capacity exceeded for this model." } })
    }
  }
}
