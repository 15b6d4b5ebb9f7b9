import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Tracer from "effect/Tracer"
import type { Agent } from "../../agent/definition.ts"
import { middlewares } from "../../call/step.ts"
import { publishCard, servedAt } from "./card.ts"
import { type Handler, header, type HttpReply, type HttpRequest } from "./exchange.ts"
import { errorReply, serveJsonRpc } from "./jsonRpc.ts"
import type { Bounds } from "./limits.ts"
import { makeOperations, type Operations } from "./operations.ts"
import type { AcceptTeam } from "./team.ts"
import type { Host } from "./work.ts"

export const cardPaths = ["/.well-known/agent-card.json", "/.well-known/agent.json"] as const

export interface Settings {
  /** Empty, or with a slash in front and none behind. */
  readonly path: string
  readonly publicUrl: URL | undefined
  readonly bounds: Bounds
  readonly acceptTeam: AcceptTeam | undefined
}

/** An agent behind HTTP, with no socket of its own. */
export interface Service {
  readonly card: Host["card"]
  readonly handle: Handler
  readonly drain: Operations["drain"]
}

/** The caller reached the server by its Host header, which is not true of an address such as 0.0.0.0. */
const urlFor = (request: HttpRequest, path: string): string | undefined => {
  const host = header(request, "host") ?? ""
  const scheme = header(request, "x-forwarded-proto") === "https" ? "https" : "http"
  const url = `${scheme}://${host}${path}`
  return /^[\w.:[\]-]+$/.test(host) && URL.canParse(url) ? new URL(url).href : undefined
}

const invalid = (status: number, message: string, allow?: string): HttpReply => {
  const reply = errorReply(null, { kind: "InvalidRequest", message }, status)
  return allow === undefined ? reply : { ...reply, headers: { ...reply.headers, allow } }
}

/** `localUrl` is where the server listens, if that is known. Tasks run with the services that are in scope here. */
export const makeService = Effect.fnUntraced(function* <R>(
  agent: Agent<R>,
  { acceptTeam, bounds, path, publicUrl }: Settings,
  localUrl?: URL
): Effect.fn.Return<Service, never, R> {
  const context = yield* Effect.context<R>()
  const clock = yield* Clock.Clock
  const url = publicUrl ?? localUrl
  const card = url === undefined ? agent.card : servedAt(agent.card, url)
  const operations = makeOperations({
    // `fork` provides what the tools require.
    agent: agent as Agent,
    card,
    bounds,
    acceptTeam,
    clock,
    executor: middlewares.read(context),
    fork: Effect.runForkWith(Context.omit(Tracer.ParentSpan)(context))
  })
  const cardReply = publishCard(agent.card, clock.currentTimeMillisUnsafe())
  const cards = new Set(cardPaths.flatMap((cardPath) => [cardPath, path + cardPath]))

  const handle: Handler = (request) => {
    const [target = ""] = request.url.split("?", 1)
    if (target === path || target === `${path}/`) {
      if (request.method !== "POST") {
        return Effect.succeed(invalid(405, `POST calls here; the card is at ${path}${cardPaths[0]}`, "POST"))
      }
      return Effect.flatMap(request.text(bounds.bodyBytes), (body) =>
        body === undefined
          ? Effect.succeed(invalid(413, `The request is larger than the server's limit of ${bounds.bodyBytes} bytes`))
          : serveJsonRpc(operations, request, body)
      )
    }
    return Effect.sync(() => {
      if (!cards.has(target)) return invalid(404, `Nothing is here; the card is at ${path}${cardPaths[0]}`)
      if (request.method !== "GET" && request.method !== "HEAD") return invalid(405, "GET the card", "GET, HEAD")
      const endpoint = publicUrl?.href ?? urlFor(request, path) ?? localUrl?.href
      return endpoint === undefined ? invalid(400, "The Host header is not valid") : cardReply(request, endpoint)
    })
  }
  return { card, handle, drain: operations.drain }
})
