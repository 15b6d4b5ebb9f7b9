import { json } from "node:stream/consumers"
import { type AgentHandlerConfig, createAgentClient, createAgentHandler, defineSkill } from "effect-troupe"
import express from "express"
import { describe, expect, it, onTestFinished } from "vitest"
import { listen } from "../a2a/sdkServer.ts"
import { collect, gate, serve } from "./serve.ts"

const skills = [defineSkill("greet", (_, { contextId }) => `Hello in ${contextId}`)]

const handler = (more?: Partial<AgentHandlerConfig>) => {
  const made = createAgentHandler({ agentId: "greeter", skills, ...more })
  onTestFinished(made.shutdown)
  return made
}

describe("createAgentHandler", () => {
  it("is called under a mount prefix, at the URL that the caller used, until its shutdown", async () => {
    const { node, shutdown } = handler()
    const { url } = await listen(express().use("/agents/greeter", node))
    const client = createAgentClient({ address: `${url}/agents/greeter` })
    onTestFinished(() => client.close())

    expect((await client.getAgentCard()).protocol?.url).toBe(`${url}/agents/greeter`)
    expect(await collect(await client.call("greet", {}, { contextId: "c1" }))).toMatchObject([{ text: "Hello in c1" }])
    expect(await client.checkHealth()).toBe(true)
    await shutdown()
    expect(await client.checkHealth()).toBe(false)
  })

  it.each([{ path: "/api/a2a" }, { address: "a2a://localhost:1/api/a2a" }])(
    "answers a web Request under %o",
    async (where) => {
      const response = await handler(where).fetch(
        new Request("http://localhost:3000/api/a2a/.well-known/agent-card.json")
      )

      expect(await response.json()).toMatchObject({ url: "http://localhost:3000/api/a2a" })
    }
  )

  it("refuses a config with no skills at once", () => {
    expect(() => createAgentHandler({ agentId: "greeter" } as AgentHandlerConfig)).toThrow(
      "createAgentHandler needs skills"
    )
  })
})

it.each(["createAgentServer", "createAgentHandler"])("%s posts a task to a webhook that push allows", async (taker) => {
  const completed = gate()
  const hook = await listen((request, response) => {
    void json(request).then(
      (body) => (JSON.stringify(body).includes("TASK_STATE_COMPLETED") && completed.open(), response.end())
    )
  })
  const push: AgentHandlerConfig["push"] = { allow: (url) => String(url).startsWith(`${hook.url}/`) }
  const { port } =
    taker === "createAgentServer" ? await serve("greeter", skills, { push }) : await listen(handler({ push }).node)
  const message = { messageId: "m", role: "ROLE_USER", parts: [{ text: "Hi" }] }
  const params = { message, configuration: { taskPushNotificationConfig: { url: `${hook.url}/hook` } } }
  const response = await fetch(`http://127.0.0.1:${port}`, {
    method: "POST",
    headers: { "content-type": "application/json", "a2a-version": "1.0" },
    body: JSON.stringify({ jsonrpc: "2.0", id: 1, method: "SendMessage", params })
  })

  expect(await response.json()).toHaveProperty("result.task")
  await completed.opened
})
