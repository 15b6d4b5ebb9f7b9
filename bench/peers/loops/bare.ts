import { type Contender, inputSchema } from "./scene.ts"

export const contender: Contender = ({ execute, reply, toolNames }) => {
  const tools = new Map(toolNames.map((name) => [name, execute]))
  return async () => {
    const messages: Array<unknown> = ["Go"]
    while (true) {
      const calls = await Promise.resolve(reply(tools.size))
      if (calls.length === 0) return "done"
      const results = calls.map(async ({ json, name }) => tools.get(name)?.(inputSchema.parse(JSON.parse(json))))
      messages.push(calls, ...(await Promise.all(results)))
    }
  }
}
