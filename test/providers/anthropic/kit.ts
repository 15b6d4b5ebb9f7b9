import { Effect } from "effect"
import { Tool } from "effect-troupe"
import { AnthropicModel } from "effect-troupe/anthropic"
import { expect } from "vitest"
import { anthropicClient } from "../../stand-ins/clients.ts"
import { raw, type Script, startStandIn } from "../../stand-ins/index.ts"
import { type Json, objectsOf } from "../../stand-ins/json.ts"

/**
 * A model on a stand-in that lives as long as the scope. The test fails if a request breaks one of the API's
 * rules, other than those whose messages are in `refusals`.
 */
export const claude = (script: Script, options: Partial<AnthropicModel.Options> = {}, refusals: Array<unknown> = []) =>
  Effect.map(
    Effect.acquireRelease(
      Effect.promise(() => startStandIn({ script })),
      (api) =>
        Effect.promise(async () => {
          await api.close()
          expect(api.rejections.map(({ message }) => message)).toEqual(refusals)
        })
    ),
    (api) => ({
      api,
      model: AnthropicModel.make({ model: "claude-opus-5-5", client: anthropicClient(api), ...options }),
      /** The blocks of each message in a request. */
      sent: (index: number) => objectsOf(api.requests[index]?.body.messages).map(({ content }) => objectsOf(content))
    })
  )

export const call = (name: string, input: string | object = {}) => ({ calls: [{ name, arguments: input }] })

/** A whole stream, for blocks that a script's answer cannot hold. Each block comes complete in its first event. */
export const streamOf = (blocks: ReadonlyArray<object>, stop: object) =>
  raw({
    chunks: [
      { type: "message_start", message: { usage: { input_tokens: 7, cache_read_input_tokens: 3, output_tokens: 1 } } },
      ...blocks.map((content_block, index) => ({ type: "content_block_start", index, content_block })),
      { type: "message_delta", delta: stop, usage: { input_tokens: null, output_tokens: 5 } },
      { type: "message_stop" }
    ]
  })

export const start = (index: number, content_block: object) => ({ type: "content_block_start", index, content_block })
export const delta = (index: number, delta: object) => ({ type: "content_block_delta", index, delta })
export const stop = (index: number) => ({ type: "content_block_stop", index })

/** A stream of exactly these events, between the usual first and last ones. */
export const eventsOf = (events: ReadonlyArray<Json>, stop_reason: string | null) =>
  raw({
    chunks: [
      { type: "message_start", message: {} },
      ...events,
      { type: "message_delta", delta: { stop_reason } },
      { type: "message_stop" }
    ]
  })

/** A tool that keeps its inputs. */
export const recorder = (id = "look", inputSchema: Record<string, unknown> = { type: "object" }) => {
  const inputs: Array<unknown> = []
  const execute = (input: unknown) =>
    Effect.as(
      Effect.sync(() => inputs.push(input)),
      "seen"
    )
  return { inputs, tool: Tool.make(id, { description: id, inputSchema, execute }) }
}
