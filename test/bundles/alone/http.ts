import assert from "node:assert/strict"
import { Effect } from "effect"
import { Agent, AgentServer, Tool } from "effect-troupe"
import * as Http from "effect-troupe/Http"

export default async () => {
  const ping = Tool.make("ping", { description: "Answers", execute: () => Effect.succeed("pong") })
  const { fetch, shutdown } = Http.toHandler(AgentServer.routes(Agent.fromTools("desk", { tools: [ping] })))
  const card = () => fetch(new Request("https://desk.example/.well-known/agent-card.json"))

  assert.match(await (await card()).text(), /"url":"https:\/\/desk\.example\/"/)
  await shutdown()
  assert.equal((await card()).status, 503)
}
