import { mkdtemp, rm, writeFile } from "node:fs/promises"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { createAgentServer, defineSkill } from "effect-troupe"
import { afterAll, expect } from "vitest"
import { type Launched, launchShared } from "../launch.ts"

export const escapes = "\u001b]0;owned\u0007\u001b[2J\u009b31m"

/** Matches what a terminal would obey. */
export const control = /[^\P{Cc}\n]/u

export const utf16 = (text: string) => Buffer.from(`\ufeff${text}`, "utf16le")

/** Runs a program as `troupe`, for tests that run side by side. What is left is cleared away after the file. */
export const shell = (program = "src/cli/main.ts") => {
  const cleanUps: Array<() => unknown> = []
  afterAll(() => Promise.all(cleanUps.map(async (cleanUp) => cleanUp())))

  const start = async (...args: Array<string>) => {
    const launched = await launchShared(program, args)
    cleanUps.push(() => launched.child.kill("SIGKILL"))
    return launched
  }

  const file = async (name: string, contents: string | Uint8Array) => {
    const folder = await mkdtemp(join(tmpdir(), "troupe-"))
    cleanUps.push(() => rm(folder, { recursive: true }))
    await writeFile(join(folder, name), contents)
    return join(folder, name)
  }

  /** Serves a real agent. With a `token`, it refuses callers that lack it. */
  const desk = async ({ agentId = "desk", token = "" } = {}) => {
    const seen: Array<string> = []
    const inputSchema = { type: "object", properties: { text: { type: "string" } }, required: ["text"] }
    const server = createAgentServer({
      agentId,
      name: "Front desk",
      description: "Answers visitors",
      version: "2.1.0",
      address: "a2a://127.0.0.1:0",
      authenticate: token ? (caller) => (caller.token === token ? "ann" : undefined) : undefined,
      skills: [
        defineSkill(
          "echo",
          ({ text }, { stream }) => {
            stream.send({ type: "progress", text: `clearing my throat${escapes}` })
            return text
          },
          { description: "Says it back", inputSchema }
        ),
        defineSkill("fail", () => Promise.reject(new Error(`out of\nink${escapes}`)), { description: "Fails" }),
        defineSkill(
          "wait",
          (_, { signal }) =>
            new Promise((resolve) => {
              seen.push("started")
              signal.addEventListener("abort", () => resolve(seen.push("cancelled")))
            }),
          { description: "Waits to be cancelled" }
        )
      ]
    })
    const port = await server.start()
    const stop = () => server.shutdown({ timeout: 0 })
    cleanUps.push(stop)
    return { address: `a2a://127.0.0.1:${port}`, port, seen, stop }
  }

  return { start, file, desk, troupe: async (...args: Array<string>) => (await start(...args)).ended }
}

/** Checks that a command failed with one harmless line and no other output, and gives that line. */
export const complaint = ({ code, stderr, stdout }: Awaited<Launched["ended"]>) => {
  expect({ code, stdout, stderr }).toEqual({ code: 1, stdout: "", stderr: expect.stringMatching(/^troupe: .+\n$/) })
  expect(stderr).not.toMatch(control)
  return stderr
}
