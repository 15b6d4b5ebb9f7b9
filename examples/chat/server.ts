/** The HTTP routes. A bearer token picks the `Tenant`, and a closed socket interrupts its turn. */
import { once } from "node:events"
import type { AddressInfo } from "node:net"
import { fileURLToPath } from "node:url"
import { Effect, FiberSet, Schema, type Scope } from "effect"
import { Message, type Model } from "effect-troupe"
import express from "express"
import * as Store from "./store.ts"
import type { Services } from "./team.ts"
import * as Turns from "./turns.ts"

const tenants = new Map([
  ["Bearer acme-token", { id: "acme", mayRefund: true }],
  ["Bearer globex-token", { id: "globex", mayRefund: false }]
])

const readText = Schema.decodeUnknownEffect(Schema.Struct({ text: Schema.NonEmptyString }))
const readDecision = Schema.decodeUnknownEffect(Schema.Struct({ id: Schema.String, approved: Schema.Boolean }))

/** Each update is a server-sent event. Waiting for each write lets a slow browser slow the run. */
const sendTo =
  (response: express.Response): Turns.Send =>
  (update) =>
    Effect.callback((resume) => {
      if (!response.headersSent) response.type("text/event-stream")
      response.write(`data: ${JSON.stringify(update)}\n\n`, () => resume(Effect.void))
    })

const show = Effect.fn(function* (chat: string, _: unknown, response: express.Response) {
  const { messages, tokens, waiting } = yield* Store.load(chat)
  const said = messages.filter(({ parts, role }) => role !== "tool" && parts.length > 0)
  const lines = said.map(({ parts, role }) => ({ role, text: Message.toText(parts) }))
  response.json({ lines, pending: waiting?.pending ?? [], tokens })
})

const say: Handler = (chat, body, response) =>
  Effect.flatMap(readText(body), ({ text }) => Turns.say(chat, text, sendTo(response)))

const decide: Handler = (chat, body, response) =>
  Effect.flatMap(readDecision(body), ({ approved, id }) => Turns.decide(chat, id, approved, sendTo(response)))

type Handler = (
  chat: string,
  body: unknown,
  response: express.Response
) => Effect.Effect<void, Turns.Conflict | Schema.SchemaError, Services | Scope.Scope>

/** Listens on loopback until the scope closes, and gives its URL. Turns under way are then interrupted and saved. */
export const serve = Effect.fn(function* (
  port: number
): Effect.fn.Return<string, never, Model.Model | Store.Database | Scope.Scope> {
  const fork = yield* FiberSet.makeRuntime<Model.Model | Store.Database>()
  const route =
    (handler: Handler): express.RequestHandler<{ chat: string }> =>
    (request, response) => {
      const refuse = (status: number, message: string) =>
        Effect.sync(() => void response.status(status).type("text").send(message))
      const tenant = tenants.get(request.headers.authorization ?? "")
      if (tenant === undefined) return void fork(refuse(401, "Unknown token."))
      const fiber = handler(request.params.chat, request.body, response).pipe(
        Effect.scoped,
        Effect.provideService(Store.Tenant, tenant),
        Effect.catch((error) => refuse(error._tag === "Conflict" ? 409 : 400, error.message)),
        Effect.catchDefect((defect) =>
          Effect.andThen(
            Effect.logError(defect),
            Effect.sync(() => response.destroy())
          )
        ),
        Effect.ensuring(Effect.sync(() => response.end())),
        fork
      )
      response.on("close", () => fiber.interruptUnsafe())
    }

  const server = express()
    .use(express.json())
    .get("/", (_, response) => response.sendFile("page.html", { root: fileURLToPath(new URL(".", import.meta.url)) }))
    .get("/chats/:chat", route(show))
    .post("/chats/:chat/messages", route(say))
    .post("/chats/:chat/decisions", route(decide))
    .listen(port, "127.0.0.1")
  yield* Effect.addFinalizer(() => Effect.sync(() => server.close().closeAllConnections()))
  yield* Effect.promise(() => once(server, "listening"))
  // A server on a TCP port has an address of this form.
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`
})
