import { Effect, Schema } from "effect"
import { Agent, AgentServer, Http, Tool } from "effect-troupe"
import { expect, it, onTestFinished } from "vitest"
import { listen } from "../a2a/sdkServer.ts"
import { rpc } from "../cli/served.ts"
import { manualSite, roundRobin } from "./nginx.ts"

const count = Tool.make("count", {
  description: "Counts characters",
  inputSchema: Schema.Struct({ text: Schema.String }),
  execute: ({ text }) => Effect.succeed(`${text.length}`)
})
const desk = Agent.fromTools("desk", { tools: [count] })

const replica = async (path: string) => {
  const forwardedFor: Array<unknown> = []
  const authenticate: AgentServer.Authenticate = ({ headers }) => (forwardedFor.push(headers["x-forwarded-for"]), "ann")
  const { node, shutdown } = Http.toHandler(AgentServer.routes(desk, { path, authenticate }))
  onTestFinished(shutdown)
  return { ...(await listen(node)), forwardedFor, shutdown }
}

it("takes a large POST past replicas that lack its agent, are stopping or are down, with the manual's nginx config", async () => {
  const [old, stopping, current] = [await replica("/other"), await replica("/desk"), await replica("/desk")]
  const { url } = await roundRobin([old.port, stopping.port, current.port], manualSite)
  const send = async (messageId: string) => {
    const message = { messageId, role: "ROLE_USER", parts: [{ text: "x".repeat(2_000_000) }] }
    return (await rpc(`${url}/desk`, "SendMessage", { message })).task.artifacts?.[0]?.parts[0]?.text
  }

  await stopping.shutdown()
  for (const id of "abc") expect(await send(id)).toBe("2000000")
  stopping.close()
  for (const id of "def") expect(await send(id)).toBe("2000000")

  expect(current.forwardedFor).toEqual(Array(6).fill("127.0.0.1"))
  expect(await (await fetch(`${url}/desk/.well-known/agent-card.json`)).json()).toMatchObject({ url: `${url}/desk` })
})
