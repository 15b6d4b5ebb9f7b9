import * as Effect from "effect/Effect"
import type { ModelError } from "../errors/ModelError.ts"
import type { Reply, Request } from "../model/definition.ts"
import { toModelError } from "./failure.ts"

export type Ask<Client> = (client: Client, request: Request) => Effect.Effect<Reply, ModelError>

/**
 * Asks through the client that was given, or else one made on first use. A made one is dropped when its key is missing
 * or refused, so a key that is set later is found.
 */
export const withClient = <Client>(
  options: { readonly model: string; readonly client?: NoInfer<Client> | undefined },
  make: () => NoInfer<Client>,
  ask: Ask<Client>
): ((request: Request) => Effect.Effect<Reply, ModelError>) => {
  const { client: given, model } = options
  if (given !== undefined) return (request) => ask(given, request)
  let made: Client | undefined
  const connect = Effect.clockWith((clock) =>
    Effect.try({
      try: () => (made ??= make()),
      catch: (thrown) => toModelError(model, thrown, clock.currentTimeMillisUnsafe())
    })
  )
  return (request) =>
    connect.pipe(
      Effect.flatMap((client) => ask(client, request)),
      Effect.tapError(({ reason }) =>
        reason._tag === "Unauthenticated" ? Effect.sync(() => (made = undefined)) : Effect.void
      )
    )
}
