#!/usr/bin/env node
/**
 * The `troupe` process: its services, its streams and how it ends.
 */
import * as NodeChildProcessSpawner from "@effect/platform-node-shared/NodeChildProcessSpawner"
import * as NodeFileSystem from "@effect/platform-node-shared/NodeFileSystem"
import * as NodePath from "@effect/platform-node-shared/NodePath"
import * as NodeStdio from "@effect/platform-node-shared/NodeStdio"
import * as NodeTerminal from "@effect/platform-node-shared/NodeTerminal"
import * as CliConfig from "effect/cli/CliConfig"
import * as CliOutput from "effect/cli/CliOutput"
import * as GlobalFlag from "effect/cli/GlobalFlag"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Layer from "effect/Layer"
import * as References from "effect/References"
import { printError, printFailure, report, wantsJson } from "./failure.ts"
import { troupe } from "./troupe.ts"

const { stderr, stdout } = process

const args = process.argv.slice(2)
const json = wantsJson(args)

const usual = CliOutput.Presenter.defaultValue()

const services = Layer.mergeAll(
  NodeChildProcessSpawner.layer,
  NodeStdio.layer,
  NodeTerminal.layer,
  CliConfig.layer({ builtIns: [GlobalFlag.Help, GlobalFlag.Version, GlobalFlag.Completions] }),
  // A wrong invocation gets its one line from `report`, in place of the whole help.
  CliOutput.layerPresenter({
    present: (event) => (event._tag === "InvalidInvocation" ? Effect.void : usual.present(event))
  }),
  Layer.succeed(References.LogToStderr, true)
).pipe(Layer.provideMerge([NodeFileSystem.layer, NodePath.layer]))

let failure: number | undefined

/**
 * Exits once stdout and stderr are flushed, since `process.exit` drops what a pipe has not taken yet. The exit is
 * explicit because a served module may keep the event loop alive.
 */
const exit = (code: number): void =>
  void stdout.write("", () => stderr.write("", () => setImmediate(() => process.exit(failure ?? code))))

const fiber = Effect.runFork(Effect.provide(troupe(args), services))

/**
 * Interrupts the command, whose finalizers cancel remote tasks. A second signal does not force an exit, since launchers
 * such as npm repeat the first.
 */
const stop = (code: number): void => {
  failure ??= code
  fiber.interruptUnsafe()
}

const crash = (error: unknown): void => {
  if (failure === undefined) printFailure(error, json && stdout.writable)
  stop(1)
}

process.on("SIGHUP", () => stop(129))
process.on("SIGINT", () => stop(130))
process.on("SIGTERM", () => stop(143))
process.on("uncaughtException", crash)
process.removeAllListeners("warning").on("warning", ({ message }) => printError(`warning: ${message}`))
// A reader such as `head` may leave when it has seen enough.
stdout.on("error", (error: NodeJS.ErrnoException) => {
  if (error.code !== "EPIPE") crash(`The output cannot be written (${error.message}); send it somewhere else`)
})
stderr.on("error", () => {})

fiber.addObserver((ended) => exit(Exit.isSuccess(ended) ? 0 : report(ended.cause, json)))
