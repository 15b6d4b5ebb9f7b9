import { type AgentServerHandle, type Context, createAgentServer, defineSkill } from "effect-troupe"
import * as Schema from "effect/Schema"
import { openFolder } from "./folder.ts"

export interface FileAgentOptions {
  readonly folder: string
  /** Default: a free one. */
  readonly port?: number
  /** Leaves `writeFile` out. Default: false. */
  readonly readOnly?: boolean
}

const Path = Schema.String.annotate({ description: "A path relative to the agent's folder" })

/** A bad path is the caller's mistake, so it is sent back. A throw would also be logged here as the agent's own fault. */
const refuse =
  (ctx: Context) =>
  (error: Error): void =>
    ctx.stream.send({ type: "error", text: error.message })

/** Serves one folder on the loopback interface. */
export const serveFiles = async ({
  folder,
  port = 0,
  readOnly = false
}: FileAgentOptions): Promise<{ address: string; shutdown: AgentServerHandle["shutdown"] }> => {
  const files = await openFolder(folder)

  const readFile = defineSkill(
    "readFile",
    ({ path }, ctx) => {
      ctx.stream.send({ type: "progress", text: `Reading ${path}` })
      return files.read(path).catch(refuse(ctx))
    },
    { description: "Reads a text file", inputSchema: Schema.Struct({ path: Path }) }
  )

  const writeFile = defineSkill(
    "writeFile",
    ({ content, path }, ctx) => {
      ctx.stream.send({ type: "progress", text: `Writing ${path}` })
      return files.write(path, content).then(() => `Wrote ${Buffer.byteLength(content)} bytes to ${path}`, refuse(ctx))
    },
    {
      description: "Creates or replaces a text file",
      inputSchema: Schema.Struct({ path: Path, content: Schema.String })
    }
  )

  const listFiles = defineSkill("listFiles", ({ path = "." }, ctx) => files.list(path).catch(refuse(ctx)), {
    description: "Lists a folder, by default the agent's own. The names of folders end in a slash",
    inputSchema: Schema.Struct({ path: Schema.optionalKey(Path) })
  })

  const server = createAgentServer({
    agentId: "file-agent",
    name: "File Agent",
    description: "Works with the files in one folder",
    version: "1.0.0",
    address: `a2a://127.0.0.1:${port}`,
    skills: readOnly ? [readFile, listFiles] : [readFile, writeFile, listFiles]
  })
  return { address: `a2a://127.0.0.1:${await server.start()}`, shutdown: (options) => server.shutdown(options) }
}
