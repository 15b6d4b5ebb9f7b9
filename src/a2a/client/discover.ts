import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import { ConnectError, InvalidCard } from "../../call/ConnectError.ts"
import { toMillis } from "../../call/limits.ts"
import { Protocol, Unauthorized, Unreachable } from "../../call/toolReasons.ts"
import type { AgentCard } from "../../message/card.ts"
import { parseAddress } from "../address.ts"
import { readCard } from "../readCard.ts"
import { Exchange, type Headers, pause, type Pool } from "./http.ts"
import { credentialsOf, type Link } from "./link.ts"

const defaultTimeout = 10_000
const maxCardSize = 4 * 2 ** 20
const maxRedirects = 5
const longestTimer = 2 ** 31 - 1

type Reason = ConnectError["reason"]

interface Page {
  readonly status: number
  readonly location: string | undefined
  readonly body: string
}

const get = (url: URL, credentials: Headers, pool: Pool | undefined): Effect.Effect<Page, Reason> => {
  const headers = { ...credentials, accept: "application/json", "a2a-version": "1.0" }
  return Effect.acquireUseRelease(
    Effect.sync(() => new Exchange({ url, headers, pool, repeatable: true })),
    Effect.fnUntraced(function* (exchange) {
      const { headers, statusCode: status = 0 } = yield* exchange.response()
      const body = status === 200 ? yield* exchange.text(maxCardSize) : ""
      yield* exchange.release()
      return { status, location: headers.location, body }
    }),
    (exchange) => Effect.sync(() => exchange.destroy())
  ).pipe(Effect.catchTag("Disconnected", ({ address, detail }) => Effect.fail(new Unreachable({ address, detail }))))
}

const getFollowing = Effect.fnUntraced(function* (start: URL, credentials: Headers, pool: Pool | undefined) {
  let url = start
  for (let hops = 0; hops <= maxRedirects; hops++) {
    const page = yield* get(url, url.origin === start.origin ? credentials : {}, pool)
    const { location = "", status } = page
    if (status < 300 || status >= 400 || location === "" || !URL.canParse(location, url.href)) return page
    url = new URL(location, url)
    if (url.protocol !== "https:" && url.protocol !== start.protocol) {
      return yield* new Protocol({ detail: `its card redirects from ${start.protocol} to ${url.protocol}` })
    }
  }
  return yield* new Protocol({ detail: `its card redirects more than ${maxRedirects} times` })
})

/** Where the card of an address may be, the likeliest place first. */
const placesOf = (base: URL): ReadonlyArray<URL> => {
  if (base.pathname.endsWith(".json")) return [base]
  const path = base.pathname.replace(/\/$/, "")
  const wellKnown = ["agent-card", "agent"].map(
    (name) => new URL(`${base.origin}${path}/.well-known/${name}.json${base.search}`)
  )
  return path === "" ? wellKnown : [...wellKnown, base]
}

const search = Effect.fnUntraced(function* (base: URL, link: Link): Effect.fn.Return<AgentCard, Reason> {
  const credentials = yield* credentialsOf(link)
  const places = placesOf(base)
  let fault: Reason | undefined
  for (const place of places) {
    const { body, status } = yield* getFollowing(place, credentials, link.pool)
    if (status === 200) {
      const card = readCard(body, base)
      if (Result.isSuccess(card)) return card.success
      fault ??= new InvalidCard({ detail: card.failure })
    } else if (status === 401 || status === 403) {
      fault ??= new Unauthorized({ detail: `HTTP ${status} for its card` })
    } else if (status === 429 || status >= 500) {
      fault ??= new Unreachable({ address: base.origin, detail: `HTTP ${status} for its card` })
    }
  }
  const tried = places.map(({ pathname }) => pathname).join(" or ")
  return yield* fault ?? new Protocol({ detail: `it serves no agent card at ${tried}, so it is not an A2A agent` })
})

/** Finds the card of the agent at an address, or reads it from its own URL. */
export const fetchCard = (address: string, link: Link = {}): Effect.Effect<AgentCard, ConnectError> =>
  Effect.flatMap(
    Effect.suspend(() => Effect.fromResult(parseAddress(address))),
    (base) => {
      const millis = Math.min(toMillis("timeout", link.timeout ?? defaultTimeout), longestTimer)
      const detail = `no card came within ${Duration.format(Duration.millis(millis))}`
      const expiry = Effect.flatMap(pause(millis), () => new Unreachable({ address: base.origin, detail }))
      return Effect.mapError(
        Effect.raceFirst(search(base, link), expiry),
        (reason) => new ConnectError({ address, reason })
      )
    }
  )
