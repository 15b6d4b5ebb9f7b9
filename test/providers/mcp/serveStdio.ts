import { Effect } from "effect"
import { Mcp } from "effect-troupe/mcp"
import { served } from "./served.ts"

await Effect.runPromise(Effect.flatMap(served, (toolbox) => Mcp.serveStdio(toolbox, { name: "ours", version: "2" })))
console.error("returned")
