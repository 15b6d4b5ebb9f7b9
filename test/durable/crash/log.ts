import { appendFileSync, existsSync, readFileSync } from "node:fs"
import { join } from "node:path"
import { Effect } from "effect"
import { Call } from "effect-troupe"

/** A step `began` or `acted` in its own code, and is `settled` once the run has been given its result. */
export interface Line {
  readonly what: "began" | "acted" | "settled" | "killed"
  readonly run: string
  readonly key: string
  readonly name: string
}

/** The append is synchronous, so that whatever happened before a kill is in the file. */
export const append = (folder: string, line: Line) =>
  appendFileSync(join(folder, "effects.log"), `${JSON.stringify(line)}\n`)

export const readLog = (folder: string): Array<Line> => {
  const file = join(folder, "effects.log")
  const lines = existsSync(file) ? readFileSync(file, "utf8").split("\n").slice(0, -1) : []
  return lines.map((line) => JSON.parse(line))
}

export type Log = (what: Line["what"], name: string, key?: string) => Effect.Effect<void>

/** Logs for the call at work, and prints how many lines this process has logged. */
export const logTo = (folder: string): Log => {
  let count = 0
  return (what, name, key) =>
    Effect.map(Call.current, (call) => {
      append(folder, { what, run: call.metadata.run ?? "", key: key ?? call.key, name })
      console.log(`line ${++count}.`)
    })
}
