// The chat backend, tested over real sockets with a scripted model and a mock: npx vitest run examples/chat.test.ts
import { mkdtempSync, rmSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { Context, Effect, Layer, ManagedRuntime } from "effect"
import { Message, type Model } from "effect-troupe"
import { MockAgent, TestModel } from "effect-troupe/testing"
import { expect, it, onTestFinished, vi } from "vitest"
import { serve } from "./chat/server.ts"
import * as Store from "./chat/store.ts"

const usage = { inputTokens: 7, outputTokens: 3 }

/** A model that makes one call, and then repeats its result. */
const relay = (name: string, input?: unknown) => (request: Model.Request) => {
  const last = request.messages.at(-1)
  return last?.role === "tool" ? { text: Message.toText(last.parts), usage } : { ...TestModel.call(name, input), usage }
}
const refunds = { lead: relay("billing_ask", { message: "Refund A-1" }), billing: relay("refund", { order: "A-1" }) }

const Url = Context.Service<string>("Url")

const start = (scripts: TestModel.Scripts, mocks: ReadonlyArray<MockAgent.MockAgent> = []) => {
  const folder = mkdtempSync(join(tmpdir(), "chat-"))
  const services = Layer.mergeAll(
    Store.layer(join(folder, "chat.db")),
    TestModel.layer(scripts),
    MockAgent.layer(mocks)
  )
  const boot = () => ManagedRuntime.make(Layer.provideMerge(Layer.effect(Url, serve(0)), services))
  let runtime = boot()
  onTestFinished(() => runtime.dispose().then(() => rmSync(folder, { recursive: true })))

  const post = async (tenant: string, path: string, body: object) => {
    const headers = { authorization: `Bearer ${tenant}-token`, "content-type": "application/json" }
    return fetch(`${await runtime.runPromise(Url)}/chats/${path}`, {
      headers,
      method: "POST",
      body: JSON.stringify(body)
    })
  }
  const asAcme = Effect.provideService(Store.Tenant, { id: "acme", mayRefund: true })
  return {
    say: (text: string, tenant = "acme", chat = "1") => post(tenant, `${chat}/messages`, { text }),
    decide: (id: string, approved: boolean, tenant = "acme") => post(tenant, "1/decisions", { id, approved }),
    refunds: async () => (await runtime.runPromise(asAcme(Store.orders)))[0]?.refunds,
    stored: async () => {
      const { messages, tokens } = await runtime.runPromise(asAcme(Store.load("1")))
      return { tokens, lines: messages.map(({ parts }) => Message.toText(parts)).filter(Boolean) }
    },
    restart: async () => {
      await runtime.dispose()
      runtime = boot()
    }
  }
}

type Sent = Promise<Response>
const textOf = async (sent: Sent) => (await sent).text()
const statusOf = async (sent: Sent) => (await textOf(sent), (await sent).status)
const requestOf = async (sent: Sent) => /"id":"(.+?)"/.exec(await textOf(sent))?.[1] ?? expect.fail("no approval")
const eventually = (check: () => unknown) => vi.waitFor(check, { timeout: 20_000 })

it("refuses an unknown token and an empty message", async () => {
  const chat = start({})
  expect([await statusOf(chat.say("Hi", "nobody")), await statusOf(chat.say(""))]).toEqual([401, 400])
})

it("keeps the orders of concurrent tenants apart", async () => {
  const chat = start({ lead: relay("list_orders") })
  const items = async (tenant: string, id: string) =>
    (await textOf(chat.say("Orders?", tenant, id))).match(/anvil|globe/g)

  const answers = await Promise.all(["1", "2", "3"].map((id) => Promise.all([items("acme", id), items("globex", id)])))
  expect(answers).toEqual(Array(3).fill([["anvil"], ["globe"]]))
})

it("gives a tenant neither another's tools nor its approvals", async () => {
  const chat = start(refunds)
  expect(await textOf(chat.say("Refund", "globex"))).toContain("not active")
  expect(await statusOf(chat.decide(await requestOf(chat.say("Refund")), true, "globex"))).toBe(409)
  expect(await chat.refunds()).toBe(0)
})

it("refunds once after a restart and a double click, and bills each token once", async () => {
  const chat = start(refunds)
  const id = await requestOf(chat.say("Refund"))
  await chat.restart()
  const statuses = await Promise.all([statusOf(chat.decide(id, true)), statusOf(chat.decide(id, true))])

  expect(new Set(statuses)).toEqual(new Set([200, 409]))
  expect(await chat.refunds()).toBe(1)
  expect(await chat.stored()).toEqual({ tokens: 40, lines: ["Refund", "Refunded A-1.", "Refunded A-1."] })
})

it("lets a new message replace a request, whose late approval then counts for nothing", async () => {
  const chat = start(refunds)
  const earlier = await requestOf(chat.say("Refund"))
  const later = await requestOf(chat.say("Please"))

  expect(await statusOf(chat.decide(earlier, true))).toBe(409)
  expect(await textOf(chat.decide(later, false))).toContain("denied")
  expect(await chat.refunds()).toBe(0)
})

it("cancels a sub-agent when the browser leaves, and the chat goes on", async () => {
  const billing = MockAgent.make("billing", { ask: [Effect.never, "All is well."] })
  const chat = start({ lead: (request) => ({ text: "Asking.", ...refunds.lead(request) }) }, [billing])
  const response = await chat.say("Refund")
  await eventually(() => expect(billing.calls).toHaveLength(1))
  expect(await statusOf(chat.say("Hurry"))).toBe(409)
  await response.body?.cancel()

  const lines = ["Refund", "Asking.", expect.stringContaining("cancelled")]
  await eventually(async () => expect(await chat.stored()).toEqual({ tokens: 10, lines }))
  expect(billing.calls).toMatchObject([{ interrupted: true }])
  await eventually(async () => expect(await textOf(chat.say("Again"))).toContain("All is well."))
})

it("keeps the refund in the history when the browser leaves just after it", async () => {
  const stall = ({ emit }: Model.Request) => Effect.andThen(emit("Well"), Effect.never)
  const chat = start({ ...refunds, lead: [refunds.lead, stall] })
  const response = await chat.decide(await requestOf(chat.say("Refund")), true)
  for await (const chunk of response.body ?? []) if (Buffer.from(chunk).includes("Well")) break

  await eventually(async () => expect(await chat.stored()).toEqual({ tokens: 30, lines: ["Refund", "Refunded A-1."] }))
})

it("tells the browser when the budget is spent, and bills what was used", async () => {
  const chat = start({ lead: { ...TestModel.call("list_orders"), usage: { inputTokens: 20_000 } } })

  expect(await textOf(chat.say("Hi"))).toBe('data: {"type":"error","reason":"BudgetSpent"}\n\n')
  expect(await chat.stored()).toMatchObject({ tokens: 20_000 })
})
