import { buildAgentTools, createAgentClient, createAgentServer, defineSkill } from "effect-troupe"
import { inputSchema } from "../loops/scene.ts"
import type { Side } from "./side.ts"

const echo = defineSkill(
  "echo",
  async ({ a, b }, { stream }) => {
    for (let sent = 0; sent < a; sent++) stream.send({ type: "progress", text: "working" })
    return b
  },
  { inputSchema }
)

export const side: Side = {
  serve: () => createAgentServer({ agentId: "bench", address: "a2a://127.0.0.1:0", skills: [echo] }).start(),
  connect: async (port) => {
    const card = await createAgentClient({ address: `a2a://127.0.0.1:${port}` }).getAgentCard()
    // A tool for each call in flight, so that each counts its own events.
    const idle: Array<{ events: number; execute: (input: unknown) => Promise<string> }> = []
    const build = (): (typeof idle)[number] => {
      const [tool] = buildAgentTools([card], { parentStream: { send: () => counter.events++ } }).tools
      const counter = { events: 0, execute: tool?.execute ?? (() => Promise.reject(new Error("no tool"))) }
      return counter
    }
    return async (a, b) => {
      const counter = Object.assign(idle.pop() ?? build(), { events: 0 })
      const text = await counter.execute({ a, b })
      idle.push(counter)
      return { events: counter.events, text }
    }
  }
}
