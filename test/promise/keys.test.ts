import {
  type AgentCard,
  type AgentEvent,
  buildAgentTools,
  type Context,
  createAgentClient,
  defineSkill
} from "effect-troupe"
import { expect, it } from "vitest"
import { collect, serve } from "./serve.ts"

const hi = { message: "hi" }
const toolOf = (...args: Parameters<typeof buildAgentTools>) => buildAgentTools(...args).tools[0]!

/** An agent that notes the id of each message that it runs. */
const leaf = async () => {
  const ids: Array<string> = []
  const go = defineSkill("go", (_, { message, stream }) => {
    ids.push(message.messageId)
    stream.send({ type: "progress", text: "working" })
  })
  return { ids, ...(await serve("c", [go])) }
}

const watching = async (card: AgentCard, calls: number) => {
  const events: Array<AgentEvent> = []
  const tool = toolOf([card], { onEvent: (event) => void events.push(event) })
  await Promise.all(Array.from({ length: calls }, () => tool.execute(hi)))
  return (tag: AgentEvent["_tag"]) =>
    events.flatMap(({ _tag, key, parentKey = "" }) => (_tag === tag ? `${parentKey} > ${key}` : [])).sort()
}

it("equal calls each run, whichever tools or client they come from", async () => {
  const { card, client, ids } = await leaf()
  const tool = toolOf([card])
  const viaClient = async () => collect(await client.call("go", hi))
  await Promise.all([tool.execute(hi), tool.execute(hi), toolOf([card]).execute(hi), viaClient(), viaClient()])

  expect(new Set(ids).size).toBe(5)
})

it("calls that share an onEvent have keys of their own", async () => {
  const places = await watching((await leaf()).card, 3)

  for (const tag of ["ToolStarted", "Progress", "ToolFinished"] as const) {
    expect(places(tag)).toEqual([" > 0", " > 1", " > 2"])
  }
})

it("a handler's equal calls each run, and those that join its tree each have their own place in it", async () => {
  const { address, card, ids } = await leaf()
  const fanOut = async (_: unknown, ctx: Context) => {
    const client = createAgentClient({ address })
    await Promise.all([
      toolOf([card], { signal: ctx.signal }).execute(hi),
      toolOf([card], { parentStream: ctx.stream }).execute(hi),
      client.call("go", hi, { metadata: ctx.metadata.getMap() }).then(collect),
      toolOf([card]).execute(hi),
      toolOf([card], { parentStream: { send: (message) => ctx.stream.send(message) } }).execute(hi)
    ]).finally(() => client.close())
  }
  const places = await watching((await serve("b", [defineSkill("go", fanOut)])).card, 2)

  expect(new Set(ids).size).toBe(10)
  expect(places("ToolStarted")).toEqual([
    " > 0",
    " > 1",
    "0 > 0/0",
    "0 > 0/1",
    "0 > 0/2",
    "1 > 1/0",
    "1 > 1/1",
    "1 > 1/2"
  ])
  expect(places("ToolFinished")).toEqual(places("ToolStarted"))
})
