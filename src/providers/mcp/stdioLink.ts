/**
 * An MCP server in a child process.
 */
import * as NodeChildProcessSpawner from "@effect/platform-node-shared/NodeChildProcessSpawner"
import * as NodeFileSystem from "@effect/platform-node-shared/NodeFileSystem"
import * as NodePath from "@effect/platform-node-shared/NodePath"
import * as McpClient from "effect/ai/McpClient"
import { McpClientError, TransportError } from "effect/ai/McpClientError"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Layer from "effect/Layer"
import * as ChildProcess from "effect/process/ChildProcess"
import * as Spawner from "effect/process/ChildProcessSpawner"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import { type Link, negotiating, protocol, reveal } from "./link.ts"
import type { StdioTarget } from "./options.ts"
import { type Framing, makeRelay } from "./progress.ts"

const inherited =
  process.platform === "win32"
    ? "APPDATA COMSPEC HOMEDRIVE HOMEPATH LOCALAPPDATA PATH PATHEXT PROGRAMFILES SYSTEMDRIVE SYSTEMROOT TEMP USERNAME USERPROFILE"
    : "HOME LANG LOGNAME PATH SHELL TERM TMPDIR USER"

const keptCharacters = 2000
const stop = { forceKillAfter: 1000 }

const platform = Layer.provide(NodeChildProcessSpawner.layer, [NodeFileSystem.layer, NodePath.layer])

const lines: Framing = (onMessage) => {
  let rest = ""
  return (text) => {
    const pieces = text.split("\n")
    pieces[0] = rest + pieces[0]
    rest = pieces.pop() ?? ""
    for (const line of pieces) onMessage(line)
  }
}

export const openStdio = Effect.fnUntraced(function* (
  target: StdioTarget
): Effect.fn.Return<Link, McpClientError, Scope.Scope> {
  const env = {
    ...Object.fromEntries(inherited.split(" ").map((name) => [name, process.env[name]])),
    ...reveal(target.env)
  }
  const command = ChildProcess.make(target.command, target.args ?? [], { ...stop, cwd: target.cwd, env })
  const spawner = yield* Effect.provide(Spawner.ChildProcessSpawner, platform)
  const child = yield* Effect.mapError(spawner.spawn(command), ({ cause, reason }) => {
    // The error's own message holds the arguments, which may be secret.
    const description = `it could not be started: ${reason._tag}`
    return new McpClientError({ reason: new TransportError({ description, cause: reason.cause ?? cause }) })
  })

  let stderr = ""
  const reader = yield* Stream.decodeText(child.stderr).pipe(
    Stream.runForEach((text) => Effect.sync(() => (stderr = (stderr + text).slice(-keptCharacters)))),
    Effect.ignore,
    Effect.forkScoped
  )
  // The transport would discard stderr, so it is handed the running child without it.
  const relay = makeRelay()
  const handle = Spawner.makeHandle({ ...child, stdout: relay.overhear(child.stdout, lines), stderr: Stream.empty })
  const transport = yield* McpClient.stdio({ command, protocol }).pipe(
    Effect.provideService(
      Spawner.ChildProcessSpawner,
      Spawner.make(() => Effect.succeed(handle))
    )
  )
  return {
    transport: relay.asking(negotiating(transport)),
    lastWords: Effect.map(Effect.timeoutOption(Fiber.await(reader), 200), () =>
      stderr.trim() === "" ? "" : `; its stderr ends with ${JSON.stringify(stderr.trim())}`
    ),
    abandon: Effect.ignore(child.kill(stop))
  }
})
