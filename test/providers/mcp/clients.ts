import * as V2 from "@modelcontextprotocol/client"
import * as V2Stdio from "@modelcontextprotocol/client/stdio"
import { Client } from "@modelcontextprotocol/sdk/client/index.js"
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js"
import { Effect } from "effect"
import { Mcp } from "effect-troupe/mcp"

export interface Program {
  readonly command: string
  readonly args: Array<string>
  readonly env?: Record<string, string>
}

export const identity = { name: "test", version: "1" }

export const connected = <T, C extends { connect(transport: T): Promise<void>; close(): Promise<void> }>(
  client: C,
  transport: T
) =>
  Effect.acquireRelease(
    Effect.promise(() => client.connect(transport).then(() => client)),
    () => Effect.promise(() => client.close())
  )

export const v1Client = (program: Program) =>
  connected(new Client(identity), new StdioClientTransport({ ...program, stderr: "ignore" }))

export const v2Client = (program: Program, options?: V2.ClientOptions) =>
  connected(new V2.Client(identity, options), new V2Stdio.StdioClientTransport({ ...program, stderr: "ignore" }))

/** Each way to make the module "peer" of a program. */
export const ways = [
  ["Mcp.connect", (program: Program) => Mcp.connect("peer", program)],
  ["a v1 client", (program: Program) => Effect.flatMap(v1Client(program), (client) => Mcp.fromClient("peer", client))],
  ["a v2 client", (program: Program) => Effect.flatMap(v2Client(program), (client) => Mcp.fromClient("peer", client))]
] as const
