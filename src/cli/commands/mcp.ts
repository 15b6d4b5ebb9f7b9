/**
 * `troupe mcp`: agents as an MCP server, until stdin ends.
 */
import * as Effect from "effect/Effect"
import * as Mcp from "../../providers/mcp/Mcp.ts"
import * as Toolbox from "../../tool/Toolbox.ts"
import { connectAll } from "../agents.ts"
import { version } from "../version.ts"

export const mcp = Effect.fnUntraced(function* (options: {
  readonly sources: ReadonlyArray<string>
  readonly headers: ReadonlyArray<string>
}): Effect.fn.Return<void, unknown> {
  const toolbox = yield* Toolbox.make(yield* connectAll(options.sources, options.headers), { toolSearch: false })
  yield* Mcp.serveStdio(toolbox, { name: "troupe", version })
})
