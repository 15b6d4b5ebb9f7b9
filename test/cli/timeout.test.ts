import { once } from "node:events"
import { createServer } from "node:http"
import { text } from "node:stream/consumers"
import { Effect, Predicate } from "effect"
import { Agent, AgentClient, AgentServer, Tool } from "effect-troupe"
import { expect, it, onTestFinished } from "vitest"
import { card, tools } from "../../src/cli/commands/inspect.ts"
import { launch } from "../launch.ts"
import { startStandIn } from "../stand-ins/index.ts"
import { shell } from "./shell.ts"

const { desk, file, troupe } = shell()

/** A server that answers nothing. */
const silent = async () => {
  const listener = createServer()
  onTestFinished(() => listener.close().closeAllConnections())
  await once(listener.listen(0, "127.0.0.1"), "listening")
  const bound = listener.address()
  return { listener, port: `${Predicate.isString(bound) ? bound : bound?.port}` }
}

it.each([
  ["card", card],
  ["tools", tools]
])("%s gives up on a card at --timeout", async (_, command) => {
  const source = `a2a://127.0.0.1:${(await silent()).port}`
  const rest = { headers: [], json: false, format: "openai", strict: false } as const

  await expect(Effect.runPromise(command({ source, sources: [source], timeout: "20ms", ...rest }))).rejects.toThrow(
    /20 ?ms/
  )
})

it.each(["call", "run"])("%s gives an agent all of a --timeout that is longer than the default", async (command) => {
  const { listener, port: silentPort } = await silent()
  const { address, port } = await desk()
  const served = JSON.stringify(await Effect.runPromise(AgentClient.readCard(address)))
  const moved = await file("card.json", served.replaceAll(`${port}`, silentPort))
  const standIn = await startStandIn({ script: [{ calls: [{ name: "desk_echo", arguments: { text: "Hi" } }] }] })
  onTestFinished(standIn.close)
  const args =
    command === "call"
      ? [moved, "wait"]
      : ["--model", "openai:m", "--base-url", standIn.openaiUrl, "--agent", moved, "Go"]
  await launch("src/cli/main.ts", [command, "--timeout", "1h", ...args], { OPENAI_API_KEY: standIn.apiKey })
  const [request] = await once(listener, "request")

  expect(await text(request)).toMatch(/"timeoutMs":3600000\b/)
})

it("does not send you to --timeout when the limit is the agent's own", async () => {
  const skills = [Tool.make("slow", { description: "Hangs", timeout: "10 millis", execute: () => Effect.never })]
  const { stderr } = await AgentServer.make(Agent.fromTools("ops", { description: "Operations", tools: skills }), {
    port: 0
  }).pipe(
    Effect.flatMap(({ address }) => Effect.promise(() => troupe("call", address, "slow"))),
    Effect.scoped,
    Effect.runPromise
  )

  expect(stderr).toMatch(/\ntroupe: .*timed out after 10ms.*acted\n$/)
})
