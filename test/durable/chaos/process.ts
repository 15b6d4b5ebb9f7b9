/** A runner process, as the test that started it sees it. `serve.ts` is the other end. */
import { createInterface } from "node:readline"
import { expect } from "vitest"
import type { Launched } from "../../launch.ts"
import type { Command, Reply } from "./serve.ts"

export interface RunnerProcess extends Launched {
  /** Whether it has started, and is neither frozen nor dead. */
  readonly isUp: () => boolean
  /** Gives the error "Killed" if the process ends first, in which case the command may or may not have acted. */
  readonly ask: (command: Command, onEvent?: (event: unknown) => void) => Promise<Omit<Reply, "id">>
  /** Fails if the process had already ended by itself. */
  readonly kill: () => Promise<void>
  readonly freeze: () => void
  readonly thaw: () => void
  /** The last lines that it logged, for the message of a failure. */
  readonly lastLogs: () => string
}

export const asRunner = (launched: Launched): RunnerProcess => {
  const { child, ended } = launched
  const waiting = new Map<number, (reply: Omit<Reply, "id">) => void>()
  const logs: Array<string> = []
  let state: "starting" | "up" | "frozen" | "dead" = "starting"
  let nextId = 0

  // A kill can come between the choice of this runner and the write to it.
  child.stdin.on("error", () => {})
  createInterface(child.stderr).on("line", (line) => logs.push(line))
  createInterface(child.stdout).on("line", (line) => {
    if (line === "ready") state = state === "starting" ? "up" : state
    else if (line === "frozen") state = "frozen"
    else if (line.startsWith('{"id":') && line.endsWith("}")) {
      const reply: Reply = JSON.parse(line)
      waiting.get(reply.id)?.(reply)
    } else if (!/^\s+at /.test(line)) logs.push(line.slice(0, 200))
  })
  void ended.then(() => {
    state = "dead"
    waiting.forEach((settle) => settle({ error: "Killed" }))
  })

  return {
    ...launched,
    isUp: () => state === "up",
    ask: (command, onEvent) =>
      new Promise((resolve) => {
        if (state === "dead") return resolve({ error: "Killed" })
        const id = nextId++
        waiting.set(id, (reply) => {
          if (reply.event !== undefined) return onEvent?.(reply.event)
          waiting.delete(id)
          resolve(reply)
        })
        child.stdin.write(`${JSON.stringify({ id, command })}\n`)
      }),
    kill: async () => {
      child.kill("SIGKILL")
      const { stderr } = await ended
      expect(child.signalCode, `The runner had ended by itself: ${stderr}`).toBe("SIGKILL")
    },
    freeze: () => {
      state = "frozen"
      child.kill("SIGSTOP")
    },
    thaw: () => {
      if (state === "frozen") state = "up"
      child.kill("SIGCONT")
    },
    lastLogs: () => logs.slice(-25).join("\n")
  }
}
