/**
 * A toolbox as the tools of an MCP server, whatever carries it.
 */
import * as McpProtocol from "effect/ai/McpProtocol"
import * as McpSchema from "effect/ai/McpSchema"
import * as McpServer from "effect/ai/McpServer"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Schema from "effect/Schema"
import type { AgentEvent } from "../../call/AgentEvent.ts"
import * as Call from "../../call/Call.ts"
import { portable } from "../../schema/portable.ts"
import type { Toolbox } from "../../tool/Toolbox.ts"
import { toResult } from "./content.ts"

export const protocols = [
  McpProtocol.v2025_11_25,
  McpProtocol.v2025_06_18,
  McpProtocol.v2025_03_26,
  McpProtocol.v2024_11_05,
  McpProtocol.v2026_07_28
] as const

const wantsProgress = Schema.is(Schema.Struct({ progressToken: McpSchema.ProgressToken }))

/** MCP wants a number that grows, so it counts the reports. */
const forwardProgress = (server: McpServer.McpServer["Service"], progressToken: McpSchema.ProgressToken) => {
  let progress = 0
  return (event: AgentEvent): Effect.Effect<void> =>
    event._tag === "Progress"
      ? server.notifications["notifications/progress"]({ progressToken, progress: ++progress, message: event.text })
      : Effect.void
}

/** Every name goes to the toolbox, listed or not, so that it alone decides what runs. */
export const registrations = (toolbox: Toolbox): Layer.Layer<never, never, McpServer.McpServer> =>
  Layer.effectDiscard(
    Effect.gen(function* () {
      const server = yield* McpServer.McpServer
      const tools = toolbox.tools.map(
        ({ description, inputSchema, name }) =>
          new McpSchema.Tool({ name, description, inputSchema: portable(inputSchema) })
      )
      const call = Effect.fnUntraced(function* (name: string, input: unknown) {
        const request = yield* McpSchema.McpRequestContext
        const asked = request.requestMetadata
        const forward = wantsProgress(asked) ? forwardProgress(server, asked.progressToken) : undefined
        return yield* toolbox.callParts(name, input).pipe(
          Call.within({ onEvent: forward }),
          Effect.match({
            onSuccess: toResult,
            onFailure: ({ message }) =>
              new McpSchema.CallToolResult({ isError: true, content: [{ type: "text", text: message }] })
          })
        )
      })
      yield* server.addToolSource({ list: Effect.succeed(tools), call })
    })
  )
