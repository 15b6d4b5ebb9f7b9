/**
 * A server on loopback that answers as OpenAI's and Anthropic's APIs do, with a script in the model's place. It has only
 * what the examples use: function tools, results that are text, and replies that are not streamed.
 */
import { randomUUID } from "node:crypto"
import { once } from "node:events"
import { createServer, type IncomingMessage } from "node:http"
import type { AddressInfo } from "node:net"
import { json } from "node:stream/consumers"
import * as Schema from "effect/Schema"

/** What the script is told of a request, whichever API it came through. */
export interface Turn {
  readonly toolNames: ReadonlyArray<string>
  /** The latest tool result, if the request holds one. */
  readonly result: string | undefined
}

/** The model's answer, or its call to a tool. */
export type Reply = { readonly text: string } | { readonly tool: string; readonly input: object }

export type Script = (turn: Turn) => Reply

export interface ScriptedApi {
  readonly openaiUrl: string
  readonly anthropicUrl: string
  /** The SDKs insist on a key. The server ignores it. */
  readonly apiKey: string
  readonly close: () => Promise<void>
}

/** Reads the body of a request, asks the script, and gives the body of the response. */
type Endpoint = (body: unknown, script: Script) => object

const newId = (prefix: string): string => `${prefix}_${randomUUID().replaceAll("-", "")}`

const Named = Schema.Struct({ name: Schema.String })
const OptionalText = Schema.optional(Schema.NullOr(Schema.String))

const readChat = Schema.decodeUnknownSync(
  Schema.Struct({
    model: Schema.String,
    tools: Schema.optional(Schema.Array(Schema.Struct({ function: Named }))),
    messages: Schema.Array(Schema.Struct({ role: Schema.String, content: Schema.optional(Schema.Unknown) }))
  })
)

const chatCompletions: Endpoint = (body, script) => {
  const { messages, model, tools = [] } = readChat(body)
  const result = messages.findLast(({ role }) => role === "tool")?.content
  const reply = script({
    toolNames: tools.map((tool) => tool.function.name),
    result: typeof result === "string" ? result : undefined
  })
  const choice =
    "text" in reply
      ? { finish_reason: "stop", message: { role: "assistant", content: reply.text } }
      : {
          finish_reason: "tool_calls",
          message: {
            role: "assistant",
            content: null,
            tool_calls: [
              {
                id: newId("call"),
                type: "function",
                function: { name: reply.tool, arguments: JSON.stringify(reply.input) }
              }
            ]
          }
        }
  return { id: newId("chatcmpl"), object: "chat.completion", model, choices: [{ index: 0, ...choice }] }
}

const readResponses = Schema.decodeUnknownSync(
  Schema.Struct({
    model: Schema.String,
    tools: Schema.optional(Schema.Array(Named)),
    input: Schema.Union([Schema.String, Schema.Array(Schema.Struct({ output: OptionalText }))])
  })
)

const responses: Endpoint = (body, script) => {
  const { input, model, tools = [] } = readResponses(body)
  const result = typeof input === "string" ? undefined : input.at(-1)?.output
  const reply = script({ toolNames: tools.map(({ name }) => name), result: result ?? undefined })
  const item =
    "text" in reply
      ? { type: "message", role: "assistant", content: [{ type: "output_text", text: reply.text, annotations: [] }] }
      : { type: "function_call", call_id: newId("call"), name: reply.tool, arguments: JSON.stringify(reply.input) }
  return { id: newId("resp"), object: "response", status: "completed", model, output: [item] }
}

const Block = Schema.Struct({ content: OptionalText })

const readMessages = Schema.decodeUnknownSync(
  Schema.Struct({
    model: Schema.String,
    tools: Schema.optional(Schema.Array(Named)),
    messages: Schema.Array(Schema.Struct({ content: Schema.Union([Schema.String, Schema.Array(Block)]) }))
  })
)

const anthropicMessages: Endpoint = (body, script) => {
  const { messages, model, tools = [] } = readMessages(body)
  const last = messages.at(-1)?.content
  const result = typeof last === "string" ? undefined : last?.at(-1)?.content
  const reply = script({ toolNames: tools.map(({ name }) => name), result: result ?? undefined })
  const ending =
    "text" in reply
      ? { stop_reason: "end_turn", content: [{ type: "text", text: reply.text }] }
      : {
          stop_reason: "tool_use",
          content: [{ type: "tool_use", id: newId("toolu"), name: reply.tool, input: reply.input }]
        }
  return { id: newId("msg"), type: "message", role: "assistant", model, ...ending }
}

const endpoints = new Map<string | undefined, Endpoint>([
  ["/v1/chat/completions", chatCompletions],
  ["/v1/responses", responses],
  ["/v1/messages", anthropicMessages]
])

const isStreamed = Schema.is(Schema.Struct({ stream: Schema.Literal(true) }))

/** Serves the three APIs on a free port, until `close` is called. */
export const serveScript = async (script: Script): Promise<ScriptedApi> => {
  const answer = async (request: IncomingMessage): Promise<object> => {
    const endpoint = endpoints.get(request.url)
    if (endpoint === undefined) throw new Error(`the scripted model does not serve ${request.url}`)
    const body = await json(request)
    if (isStreamed(body)) throw new Error("the scripted model does not stream; leave `stream` out")
    return endpoint(body, script)
  }
  const server = createServer((request, response) => {
    const send = (status: number, body: object): void =>
      void response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(body))
    answer(request).then(
      (body) => send(200, body),
      (error: Error) => send(400, { error: { message: error.message } })
    )
  })
  await once(server.listen(0, "127.0.0.1"), "listening")
  // A server on a TCP port has an address of this form.
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`
  const close = async (): Promise<void> => {
    server.close().closeAllConnections()
    await once(server, "close")
  }
  return { openaiUrl: `${url}/v1`, anthropicUrl: url, apiKey: "scripted", close }
}
