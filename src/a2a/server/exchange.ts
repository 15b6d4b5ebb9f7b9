/**
 * HTTP as the server sees it, whatever carries it.
 */
import type * as Effect from "effect/Effect"
import type { Subscriber } from "./subscriber.ts"

/** Who is asking. */
export interface Caller {
  /** By lower-case name. */
  readonly headers: Readonly<Record<string, string | ReadonlyArray<string> | undefined>>
  readonly remoteAddress: string | undefined
  /** Set once `authenticate` has named it. */
  readonly principal?: string | undefined
}

export interface HttpRequest extends Caller {
  readonly method: string
  /** The path and the query. */
  readonly url: string
  readonly isSecure?: boolean | undefined
  /** Reads the body, or gives `undefined` once it passes `maxBytes`. */
  readonly text: (maxBytes: number) => Effect.Effect<string | undefined>
}

/** The transport sends each batch of `subscriber` as `render` writes it, and closes `subscriber` however that ends. */
export interface EventBody {
  readonly subscriber: Subscriber
  readonly render: (events: ReadonlyArray<string>) => string
}

export interface HttpReply {
  readonly status: number
  readonly headers: Readonly<Record<string, string>>
  readonly body: string | EventBody
}

/** The transport interrupts it when the caller goes away. */
export type Handler = (request: HttpRequest) => Effect.Effect<HttpReply>

export const header = ({ headers }: Caller, name: string): string | undefined => {
  const value = headers[name]
  return typeof value === "object" ? value.join(", ") : value
}
