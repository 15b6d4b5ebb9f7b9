import { once } from "node:events"
import {
  buildAgentTools,
  type Context,
  createAgentClient,
  createAgentServer,
  defineSkill,
  executeAnthropicToolUse,
  executeAnthropicToolUses,
  executeOpenAIToolCall,
  executeOpenAIToolCalls,
  toAnthropicTools,
  toOpenAIResponsesTools,
  toOpenAITools
} from "effect-troupe"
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

const card = { agentId: "a", skills: [{ name: "go" }], endpoint: { host: "127.0.0.1", port: 1 } }
/** What a JavaScript caller can pass. */
const untyped = (value: unknown) => value as never

it("a provider's form of the tools is refused as the program's mistake, and not told to the model", async () => {
  const built = buildAgentTools([card])
  const call = { id: "1", function: { name: "a_go", arguments: "{}" } }
  const use = { type: "tool_use", id: "1", name: "a_go", input: {} }

  for (const tools of [toOpenAITools(built.tools), toAnthropicTools(built.tools), built].map(untyped)) {
    await expect(executeOpenAIToolCall(tools, call)).rejects.toThrow("the `tools` of buildAgentTools")
    await expect(executeOpenAIToolCalls(tools, [call])).rejects.toThrow("the `tools` of buildAgentTools")
    await expect(executeAnthropicToolUse(tools, use)).rejects.toThrow("the `tools` of buildAgentTools")
    await expect(executeAnthropicToolUses(tools, [use])).rejects.toThrow("the `tools` of buildAgentTools")
  }
})

it.each([toOpenAITools, toOpenAIResponsesTools, toAnthropicTools])(
  "a format says that it takes tools (%#)",
  (format) => {
    expect(() => format(untyped([card]))).toThrow("the `tools` of buildAgentTools")
    expect(() => format(untyped(buildAgentTools([card])))).toThrow("the `tools` of buildAgentTools")
  }
)

it("an option that must be an array is named when it is not", () => {
  expect(() => buildAgentTools([card], untyped({ excludeAgentIds: "chat" }))).toThrow(
    "excludeAgentIds must be an array"
  )
  expect(() => createAgentServer(untyped({ agentId: "a", address: "a2a://localhost:0" }))).toThrow("needs skills")
})
