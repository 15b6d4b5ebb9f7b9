import { once } from "node:events"
import { buildAgentTools, type Context, createAgentClient, defineSkill } from "effect-troupe"
import { expect, it } from "vitest"
import { aborted, collect, gate, serve } from "./serve.ts"

const hi = { message: "hi" }
const serveGo = (handler: (params: unknown, ctx: Context) => unknown) => serve("a", [defineSkill("go", handler)])

it.each(["signal", "parentStream", "metadata"])("a null %s counts as none", async (option) => {
  const { card } = await serveGo((_, { stream }) => (stream.send({ type: "progress", text: "working" }), "fine"))
  const [tool] = buildAgentTools([card], { [option]: null }).tools

  expect(await tool!.execute(hi)).toBe("fine")
})

it("a controller given as the signal is named, and no call starts", async () => {
  const { card } = await serveGo(() => "fine")
  let started = false
  const options = Object.assign(
    { headers: () => void (started = true) },
    { ["signal" as string]: new AbortController() }
  )

  await expect(buildAgentTools([card], options).tools[0]!.execute(hi)).rejects.toThrow("signal must be an AbortSignal")
  expect(await buildAgentTools([card]).tools[0]!.execute(hi)).toBe("fine")
  expect(started).toBe(false)
})

it.each(["done", "error"] as const)("a handler that sends %s after it has returned is warned", async (type) => {
  const context = gate<Context>()
  const { card } = await serveGo((_, ctx) => context.open(ctx))
  await buildAgentTools([card]).tools[0]!.execute(hi)
  const { stream } = await context.opened
  const warning = once(process, "warning")
  stream.send({ type, text: "late" })

  expect((await warning)[0].message).toContain(`a_go sent "${type}" after it had returned`)
})

it("a reader who leaves before the first message cancels the call", async () => {
  const started = gate<AbortSignal>()
  const { client } = await serveGo((_, { signal }) => (started.open(signal), aborted(signal)))
  const messages = await client.call("go", hi)
  const signal = await started.opened
  await messages[Symbol.asyncIterator]().return?.()
  if (!signal.aborted) await aborted(signal)

  expect(signal.aborted).toBe(true)
})

it("closing a client aborts a call that is still connecting, and a later call works", async () => {
  const client = createAgentClient({ address: (await serveGo(() => "fine")).address })
  const refused = expect(client.call("go", hi)).rejects.toMatchObject({ reason: { _tag: "Aborted" } })
  await client.close()
  await refused

  expect(await collect(await client.call("go", hi))).toMatchObject([{ type: "done", text: "fine" }])
  await client.close()
})
