import { spawn } from "node:child_process"
import { once } from "node:events"
import { readFileSync } from "node:fs"
import { tmpdir } from "node:os"
import { fileURLToPath } from "node:url"
import { onTestFinished } from "vitest"

export const root = fileURLToPath(new URL("../..", import.meta.url))

const { description, name, version } = JSON.parse(readFileSync(`${root}/package.json`, "utf8"))

/** What the scripted model says once it has been given the real package.json. */
export const answer = `Answer: This is ${name} ${version}: ${description}.`

/** Runs a program in an environment made from nothing, so that no key or base URL of this machine reaches an SDK. */
export const launch = (args: ReadonlyArray<string>, env: Record<string, string> = {}) => {
  const child = spawn(process.execPath, ["--import", "tsx", ...args], { cwd: root, env: { TMPDIR: tmpdir(), ...env } })
  onTestFinished(() => void child.kill("SIGKILL"))
  const output = { stdout: "", stderr: "" }
  child.stdout.setEncoding("utf8").on("data", (text) => (output.stdout += text))
  child.stderr.setEncoding("utf8").on("data", (text) => (output.stderr += text))

  // The pipes close only when every process that inherited them has ended.
  const ended = once(child, "close").then(([code]) => ({ code, ...output }))

  /** Waits for output that matches, and gives the pattern's first group. */
  const printed = async (pattern: RegExp): Promise<string> => {
    const found = pattern.exec(output.stdout)?.[1]
    if (found !== undefined) return found
    const more = await Promise.race([once(child.stdout, "data"), ended.then(() => undefined)])
    if (more === undefined) throw new Error(`It ended without printing ${pattern}: ${output.stderr}`)
    return printed(pattern)
  }
  return { child, ended, printed }
}
