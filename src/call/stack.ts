import * as Context from "effect/Context"

/**
 * A kind of service of which many can be in scope at once. Two layers of one key would replace each other,
 * so each entry gets a key of its own and readers collect them from their context.
 */
export interface Stack<A> {
  readonly newKey: () => Context.Service<never, A>
  /** Outermost first, and siblings in the order of their declaration. */
  readonly read: (context: Context.Context<never>) => Array<A>
}

/** Context keys under this prefix describe the caller, so a tool never keeps them from where it was built. */
export const callerPrefix = "effect-troupe/caller/"

export const makeStack = <A>(name: string): Stack<A> => {
  const prefix = `${callerPrefix}${name}/`
  let count = 0
  return {
    newKey: () => Context.Service<never, A>(prefix + count++),
    read: (context) => {
      const entries: Array<A> = []
      // To read a context's keys copies them, which most programs need never pay for.
      if (count > 0) for (const [key, entry] of context.mapUnsafe) if (key.startsWith(prefix)) entries.push(entry)
      return entries
    }
  }
}
