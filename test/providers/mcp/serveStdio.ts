import { Effect } from "effect"
import { Mcp } from "effect-troupe/mcp"
import { guarded } from "./guarded.ts"
import { served } from "./served.ts"

const tools = process.argv[2] === "guarded" ? guarded : served
await Effect.runPromise(Effect.flatMap(tools, (toolbox) => Mcp.serveStdio(toolbox, { name: "ours", version: "2" })))
console.error("returned")
