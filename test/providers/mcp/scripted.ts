import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { fileURLToPath } from "node:url"
import { Effect, Logger, type Scope } from "effect"
import type { Tool } from "effect-troupe"
import { onTestFinished } from "vitest"

export const run = <A, E>(effect: Effect.Effect<A, E, Scope.Scope>) => Effect.runPromise(Effect.scoped(effect))

export const beside = (path: string) => fileURLToPath(new URL(path, import.meta.url))

export const sound = (name: string) => ({ name, description: name, inputSchema: { type: "object" } })

export const idsOf = (module: Tool.Module) => module.tools.map(({ id }) => id)

export const temporaryFolder = () => {
  const folder = mkdtempSync(join(tmpdir(), "troupe-mcp-"))
  onTestFinished(() => rmSync(folder, { recursive: true }))
  return folder
}

/** How to start scriptedServer.mjs, change its script, and count the requests that it got. */
export const scripted = (script: object = {}) => {
  const file = join(temporaryFolder(), "script.json")
  const set = (changed: object) => writeFileSync(file, JSON.stringify({ tools: [sound("act")], ...changed }))
  set(script)
  return {
    target: { command: process.execPath, args: [beside("scriptedServer.mjs"), file] },
    set,
    count: (method: string) => readFileSync(`${file}.log`, "utf8").split(`${method}\n`).length - 1
  }
}

export const logInto = (lines: Array<string>) =>
  Effect.provide(Logger.layer([Logger.make(({ message }) => lines.push(String(message)))]))
