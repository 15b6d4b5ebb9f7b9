import { Agent, type Model, Runner, setTracingDisabled, tool, Usage } from "@openai/agents"
import { type Contender, description, inputSchema } from "./scene.ts"

setTracingDisabled(true)

export const contender: Contender = ({ execute, maxSteps, reply, toolNames }) => {
  const model: Model = {
    getResponse: async ({ tools }) => {
      const calls = reply(tools.length)
      return {
        usage: new Usage({ inputTokens: 1, outputTokens: 1 }),
        output:
          calls.length === 0
            ? [
                {
                  type: "message",
                  role: "assistant",
                  status: "completed",
                  content: [{ type: "output_text", text: "done" }]
                }
              ]
            : calls.map(({ id, json, name }) => ({ type: "function_call", callId: id, name, arguments: json }))
      }
    },
    getStreamedResponse: () => {
      throw new Error("The benchmark does not stream")
    }
  }
  const tools = toolNames.map((name) => tool({ name, description, parameters: inputSchema, execute }))
  const agent = new Agent({ name: "bench", model, tools })
  const runner = new Runner({ tracingDisabled: true })
  return () => runner.run(agent, "Go", { maxTurns: maxSteps }).then(({ finalOutput }) => finalOutput)
}
