// The chat's team and its server, tested with no browser: npx vitest run examples/chat.test.ts
import { mkdtempSync, rmSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { Effect, Layer } from "effect"
import { Agent, type Call, Model } from "effect-troupe"
import { expect, it, onTestFinished } from "vitest"
import { replyTo } from "./chat/models.ts"
import { serve } from "./chat/server.ts"
import * as Shop from "./chat/shop.ts"
import { support } from "./chat/team.ts"

const model = Model.make({ name: "instant", generate: (request) => Effect.succeed(replyTo(request)) })

const newFile = (): string => {
  const folder = mkdtempSync(join(tmpdir(), "chat-"))
  onTestFinished(() => rmSync(folder, { recursive: true }))
  return join(folder, "chat.db")
}

/** Each call is a new chat on a new connection, as after a restart. It approves all, and answers with `answer`. */
const ask = async (file: string, tenant: string, text: string, answer = "") => {
  const requests: Array<Call.InputRequest> = []
  const onInput = (request: Call.InputRequest) => (requests.push(request), request.kind === "approval" || answer)
  const services = Layer.merge(Model.layer(model), Layer.provide(Shop.ordersOf(tenant), Shop.database(file)))
  const result = await Effect.runPromise(Effect.provide(Agent.run(support, text, { onInput }), services))
  return { requests, text: result.text }
}

it("has billing ask for the shop's own amount, and refunds an order only once", async () => {
  const file = newFile()
  expect(await ask(file, "acme", "I want $900 of my money back for the lamp")).toMatchObject({
    requests: [{ path: ["support", "billing"], input: { item: "Desk lamp", cents: 4900 } }],
    text: expect.stringContaining("I have refunded $49.00")
  })
  expect(await ask(file, "acme", "Refund 1041")).toEqual({ requests: [], text: expect.stringContaining("already") })
})

it("does not refund another tenant's order", async () => {
  expect(await ask(newFile(), "globex", "Refund 1041", "1041")).toMatchObject({
    requests: [{ question: "Which order would you like refunded: the whiteboard or the coffee grinder?" }],
    text: expect.stringContaining("I have not refunded anything.")
  })
})

it.for([
  ["The lamp was damaged, please refund it", "billing_ask"],
  ["I don't like the chair and want a refund", "billing_ask"],
  ["can i send this back", "billing_ask"],
  ["Where is my refund?", "list_orders"],
  ["has my parcel shipped", "list_orders"],
  ["I don't want a refund", "leave things as they are"],
  ["Sing me a song", "Try “Where are my orders?”"]
] as const)("the stand-in model answers %j", ([text, expected]) => {
  const messages = [{ role: "user", parts: [{ type: "text", text }] }] as const
  const reply = replyTo({ agentId: "support", messages })
  expect(reply.toolCalls?.[0]?.name ?? reply.text).toContain(expected)
})

it("refuses an unknown tenant, and names a port or a database that is in use", async () => {
  const db = newFile()
  const { close, url } = await serve({ db, model, port: 0 })
  onTestFinished(close)
  const statusFor = async (token: string) =>
    (await fetch(`${url}/api/chat/1`, { headers: { authorization: `Bearer ${token}` } })).status

  expect([await statusFor("acme"), await statusFor("nobody")]).toEqual([200, 401])
  await expect(serve({ db: newFile(), model, port: Number(new URL(url).port) })).rejects.toThrow("already in use")
  await expect(serve({ db, model, port: 0 })).rejects.toThrow(db)
})
