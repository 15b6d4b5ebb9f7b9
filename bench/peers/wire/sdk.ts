import { randomUUID } from "node:crypto"
import { AgentCard, SendMessageRequest, Task, TaskArtifactUpdateEvent, TaskStatusUpdateEvent } from "@a2a-js/sdk"
import { ClientFactory } from "@a2a-js/sdk/client"
import { AgentEvent, DefaultRequestHandler, InMemoryTaskStore } from "@a2a-js/sdk/server"
import { agentCardHandler, jsonRpcHandler, UserBuilder } from "@a2a-js/sdk/server/express"
import express from "express"
import { inputSchema } from "../loops/scene.ts"
import { listen } from "./bare.ts"
import type { Side } from "./side.ts"

export const side: Side = {
  serve: async () => {
    const app = express()
    const port = await listen(app)
    const card = AgentCard.fromJSON({
      name: "bench",
      supportedInterfaces: [
        { url: `http://127.0.0.1:${port}/rpc`, protocolBinding: "JSONRPC", protocolVersion: "1.0" }
      ],
      capabilities: { streaming: true }
    })
    const requestHandler = new DefaultRequestHandler(card, new InMemoryTaskStore(), {
      execute: async ({ contextId, taskId, userMessage }, bus) => {
        const { a, b } = inputSchema.parse(userMessage.parts[0]?.content?.value)
        const update = (status: object): void =>
          bus.publish(AgentEvent.statusUpdate(TaskStatusUpdateEvent.fromJSON({ taskId, contextId, status })))
        bus.publish(AgentEvent.task(Task.fromJSON({ id: taskId, contextId, status: { state: "TASK_STATE_WORKING" } })))
        for (let sent = 0; sent < a; sent++) {
          update({
            state: "TASK_STATE_WORKING",
            message: { messageId: randomUUID(), role: "ROLE_AGENT", parts: [{ text: "working" }] }
          })
        }
        const artifact = { artifactId: "result", parts: [{ text: b }] }
        bus.publish(AgentEvent.artifactUpdate(TaskArtifactUpdateEvent.fromJSON({ taskId, contextId, artifact })))
        update({ state: "TASK_STATE_COMPLETED" })
      },
      cancelTask: async () => {}
    })
    app.use("/.well-known/agent-card.json", agentCardHandler({ agentCardProvider: requestHandler }))
    app.use("/rpc", jsonRpcHandler({ requestHandler, userBuilder: UserBuilder.noAuthentication }))
    return port
  },
  connect: async (port) => {
    const client = await new ClientFactory().createFromUrl(`http://127.0.0.1:${port}`)
    return async (a, b) => {
      const message = { messageId: randomUUID(), role: "ROLE_USER", parts: [{ data: { a, b } }] }
      const got: { events: number; text: unknown } = { events: 0, text: undefined }
      for await (const { payload } of client.sendMessageStream(SendMessageRequest.fromJSON({ message }))) {
        if (payload?.$case === "statusUpdate" && payload.value.status?.message) got.events++
        if (payload?.$case === "artifactUpdate") got.text = payload.value.artifact?.parts[0]?.content?.value
      }
      return got
    }
  }
}
