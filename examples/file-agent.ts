// The file agent as its own process: npx tsx examples/file-agent.ts [--folder .] [--port 50055] [--read-only]
import { parseArgs } from "node:util"
import { serveFiles } from "./file-agent/agent.ts"
import { fail } from "./shared/terminal.ts"

const main = async (): Promise<void> => {
  const { values } = parseArgs({
    options: {
      folder: { type: "string", default: "." },
      port: { type: "string", default: "0" },
      "read-only": { type: "boolean", default: false }
    }
  })
  if (!/^\d+$/.test(values.port)) throw new Error(`--port takes a number, not ${JSON.stringify(values.port)}`)
  const agent = await serveFiles({ folder: values.folder, port: Number(values.port), readOnly: values["read-only"] })

  const stop = (): void => void agent.shutdown({ timeout: 1000 }).then(() => process.exit())
  // A parent's channel closes however the parent ends, so a forked agent is never left behind.
  process.on("SIGINT", stop).on("SIGTERM", stop).on("disconnect", stop)
  if (process.send === undefined) console.log(`The file agent listens at ${agent.address}`)
  else process.send(agent.address, (error: Error | null) => error && stop())
}

await main().catch(fail)
