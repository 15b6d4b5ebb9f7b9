import { fork } from "node:child_process"
import { fileURLToPath } from "node:url"

export interface AgentProcess {
  readonly pid: number | undefined
  /** Settles when the agent listens, or has failed to. */
  readonly address: Promise<string>
  /** Resolves when the process is gone. */
  stop(): Promise<void>
}

export const forkFileAgent = (args: ReadonlyArray<string>): AgentProcess => {
  const child = fork(fileURLToPath(new URL("../file-agent.ts", import.meta.url)), args)
  const ended = new Promise<string>((resolve) => {
    child.once("exit", (code, signal) => resolve(signal ?? `exit code ${code}`))
    child.on("error", (error) => resolve(error.message))
  })
  return {
    pid: child.pid,
    address: new Promise((resolve, reject) => {
      child.on("message", (message) => typeof message === "string" && resolve(message))
      void ended.then((how) => reject(new Error(`the file agent ended before it listened (${how})`)))
    }),
    stop: async () => {
      child.kill()
      await ended
    }
  }
}
