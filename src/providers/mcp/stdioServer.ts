/**
 * An MCP server on this process's stdin and stdout.
 */
import * as NodeStdio from "@effect/platform-node-shared/NodeStdio"
import * as McpServer from "effect/ai/McpServer"
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Latch from "effect/Latch"
import * as Layer from "effect/Layer"
import * as Sink from "effect/Sink"
import * as Stdio from "effect/Stdio"
import * as Stream from "effect/Stream"
import type { Toolbox } from "../../tool/Toolbox.ts"
import type { ServeOptions } from "./options.ts"
import { protocols, registrations } from "./server.ts"

const drainTimeout = 1000

/** Gives the only way to write to stdout, since one stray `console.log` would corrupt the protocol. */
const claimStdout = Effect.gen(function* () {
  const { stderr, stdout } = process
  const write = stdout.write.bind(stdout)
  // A client that has gone breaks the pipe. The end of stdin follows, and stops the server.
  const ignore = (): void => {}
  yield* Effect.acquireRelease(
    Effect.sync(() => (stdout.on("error", ignore).write = stderr.write.bind(stderr))),
    () => Effect.sync(() => (stdout.off("error", ignore).write = write))
  )
  return Sink.forEach((chunk: string | Uint8Array) =>
    Effect.callback<void>((resume) => void write(chunk, () => resume(Effect.void)))
  )
})

export const serveStdio = (toolbox: Toolbox, { name, version }: ServeOptions): Effect.Effect<void> =>
  Effect.gen(function* () {
    const node = yield* Effect.provide(Stdio.Stdio, NodeStdio.layer)
    const stdout = yield* claimStdout
    const ended = yield* Latch.make()
    const stdio = Stdio.make({ ...node, stdin: Stream.onEnd(node.stdin, ended.open), stdout: () => stdout })
    // The server stops by interrupting the fiber that built it, so it gets one of its own.
    const server = yield* McpServer.layerStdio({
      name,
      version,
      protocols,
      registrations: registrations(toolbox)
    }).pipe(Layer.fresh, Layer.launch, Effect.provideService(Stdio.Stdio, stdio), Effect.orDie, Effect.forkScoped)
    yield* Fiber.join(server).pipe(
      Effect.catchCause((cause) => (Cause.hasInterruptsOnly(cause) ? Effect.void : Effect.failCause(cause))),
      Effect.raceFirst(Effect.andThen(ended.await, Effect.sleep(drainTimeout)))
    )
  }).pipe(Effect.scoped)
