import { Effect } from "effect"
import { Agent, AgentClient, AgentServer, buildAgentTools, Tool } from "effect-troupe"
import { expect, it } from "vitest"
import { ca, cert, key } from "./certificate.ts"
import { serve, skill } from "./serverPeer.ts"

const run = Effect.runPromise

it("calls our own TLS server through its card, and only if it trusts the authority", async () => {
  const { server } = await serve(skill(AgentServer.principal), { tls: { cert, key }, authenticate: (it) => it.token })
  const options = { tls: { ca }, headers: { authorization: "Bearer ann" } }
  const remote = await run(AgentClient.connect(server.address, options))
  expect(remote.card.endpoint.address).toBe(`a2as://127.0.0.1:${server.port}`)
  expect(remote.card.protocol?.url).toBe(`https://127.0.0.1:${server.port}/`)
  expect(await run(Agent.call(remote, "work"))).toBe("ann")
  expect(await run(Agent.call(await run(AgentClient.fromCard(server.card, options)), "work"))).toBe("ann")
  expect((await run(Effect.flip(AgentClient.connect(server.address)))).message).toContain("certificate")
})

it("reads an empty host as loopback", async () => {
  const { server } = await serve([], { host: "" })
  expect(server.address).toBe(`a2a://127.0.0.1:${server.port}`)
})

it("gives tools to different cards with one id and address, under names that their order does not change", async () => {
  const says = (word: string) => Tool.make(word, { description: word, execute: () => Effect.succeed(word) })
  const { server } = await serve(["one", "two", "both"].map(says))
  const cardWith = (word: string) => ({
    ...server.card,
    skills: server.card.skills.filter(({ name }) => name === word || name === "both")
  })
  const cards = [cardWith("one"), cardWith("two"), cardWith("one")]
  const { skipped, tools } = buildAgentTools(cards)
  expect(skipped).toEqual([])
  expect(await Promise.all(tools.map((tool) => tool.execute({})))).toEqual(["one", "both", "two", "both"])
  const names = tools.map(({ name }) => name)
  expect(new Set(names).size).toBe(4)
  expect(buildAgentTools(cards.slice(1)).tools.map(({ name }) => name)).toEqual([
    ...names.slice(2),
    ...names.slice(0, 2)
  ])
})
